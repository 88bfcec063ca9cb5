"""What `predict` gives for rows, to compare a `RowScorer` with."""

import csv
import json

import pyarrow.parquet as pq

import shardline


def predicted(model, source, **options):
    out = source.with_name(f"{source.name}.parquet")
    shardline.predict(model, source, out, **options)
    return pq.read_table(out).to_pylist()


def predicted_as_json(model, rows, folder, **options):
    source = folder / "rows.jsonl"
    source.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return predicted(model, source, **options)


def as_requested(table):
    """A table's rows as a client sends them, with text for whatever JSON has no type for."""
    return json.loads(json.dumps(table.to_pylist(), default=str))


def cells_of(path, **dialect):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file, **dialect))
