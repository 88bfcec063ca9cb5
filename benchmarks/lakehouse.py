"""Ingest from Delta Lake and Iceberg, beside their libraries' own scan, at one and ten million rows.

Each figure is that of a whole process and its children, imports included. A table has 10 columns and a file for each
250,000 rows. `scan` streams the batches and drops them, and `scan to Parquet` writes them to one file. Ingest also
types and splits them.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from measuring import measure

# Small enough that the smallest table keeps two cores busy, as the largest does.
ROWS_PER_FILE = 250_000
DAY = 86_400 * 10**6
FORMATS = ("delta", "iceberg")


def events(day, count):
    import numpy as np
    import pyarrow as pa

    random = np.random.default_rng(day)
    midnight = (20_000 + day) * DAY

    def words(prefix, distinct):
        return pa.array([f"{prefix}-{number}" for number in range(distinct)]).take(random.integers(0, distinct, count))

    return pa.table(
        {
            "id": np.arange(count) + day * ROWS_PER_FILE,
            "day": pa.array(np.full(count, 20_000 + day, np.int32), pa.date32()),
            "seen": pa.array(midnight + random.integers(0, DAY, count), "timestamp[us]"),
            "clicks": random.integers(0, 1000, count),
            "price": random.random(count) * 100,
            "score": pa.array(random.random(count), mask=random.random(count) < 0.1),
            "country": words("country", 40),
            "city": words("city", 3000),
            "user": words("user", 200_000),
            "label": random.random(count) < 0.2,
        }
    )


def catalog(folder):
    from pyiceberg.catalog.sql import SqlCatalog

    return SqlCatalog("lake", uri=f"sqlite:///{folder}/catalog.db", warehouse=f"{folder}/iceberg")


def write(folder, rows):
    from deltalake import write_deltalake

    lake = catalog(folder)
    lake.create_namespace("web")
    table = lake.create_table("web.events", events(0, 1).schema, location=f"{folder}/iceberg")
    for day, start in enumerate(range(0, rows, ROWS_PER_FILE)):
        some = events(day, min(ROWS_PER_FILE, rows - start))
        write_deltalake(f"{folder}/delta", some, mode="append")
        table.append(some)


def scan(folder, rows, format, out):
    import pyarrow as pa
    import pyarrow.parquet as pq

    if format == "delta":
        from deltalake import DeltaTable

        batches = pa.RecordBatchReader.from_stream(DeltaTable(f"{folder}/delta").scan())
    else:
        batches = catalog(folder).load_table("web.events").scan().to_arrow_batch_reader()
    writer = pq.ParquetWriter(out, batches.schema) if out else None
    seen = 0
    for batch in batches:
        seen += len(batch)
        if writer:
            writer.write_batch(batch)
    if writer:
        writer.close()
    assert seen == rows, seen


def ingest(folder, rows, format, out):
    import shardline

    pipeline = {"name": "events", "source": f"{folder}/{format}", "label": "label", "split": {"key": "id"}}
    written = shardline.run(pipeline, root=out, until="ingest").steps["ingest"].rows
    assert sum(written.values()) == rows, written


def child(function, *arguments):
    return [sys.executable, __file__, "--child", json.dumps([function.__name__, *arguments])]


def compare(folder, rows, format, repeats):
    """By route, the cost of its run that took the least CPU time. The routes take turns."""
    out = Path(folder, "out")
    routes = {
        "scan": child(scan, folder, rows, format, None),
        "scan to Parquet": child(scan, folder, rows, format, f"{out}/rows.parquet"),
        "ingest": child(ingest, folder, rows, format, str(out)),
    }
    costs = {route: [] for route in routes}
    for _ in range(repeats):
        for route, command in routes.items():
            out.mkdir()
            costs[route].append(measure(command))
            shutil.rmtree(out)
    return {route: min(runs, key=lambda cost: cost.cpu) for route, runs in costs.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--child", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.child:
        name, *arguments = json.loads(given.child)
        {"write": write, "scan": scan, "ingest": ingest}[name](*arguments)
        return

    print(
        "| table | rows | route | wall s | CPU s | CPU, times the scan's | peak MB | peak, times the smallest table's |"
    )
    print("| --- | --- | --- | --- | --- | --- | --- | --- |")
    smallest = {}
    for rows in sorted(given.rows):
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run(child(write, folder, rows), check=True)
            for format in FORMATS:
                costs = compare(folder, rows, format, given.repeats)
                for route, cost in costs.items():
                    growth = cost.memory / smallest.setdefault((format, route), cost.memory)
                    times = f"{cost.wall:.1f} | {cost.cpu:.1f} | {cost.cpu / costs['scan'].cpu:.1f}"
                    print(
                        f"| {format} | {rows:,} | {route} | {times} | {cost.memory * 1000:.0f} | {growth:.2f} |",
                        flush=True,
                    )
    print(f"\n{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
