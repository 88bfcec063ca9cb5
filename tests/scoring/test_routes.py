"""Rows are scored as they are read, or landed first. Either way they get what ONNX Runtime gives for them."""

import json
import os
from pathlib import Path

import numpy as np
import onnxruntime
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import formats

import shardline

# A text of 16 bytes fills the narrowest array of bytes, and a zero byte would end a C string early.
WORDS = ["a", "a\0b", "é" * 8, "é" * 8 + "x", "日本語", "w" * 63, "w" * 64, "w" * 200]


def table_of(words, rows):
    numbers = np.arange(rows)
    places = numbers % len(words)
    return pa.table({"id": numbers, "word": pa.array(words).take(places), "x": numbers % 7, "y": places * 10.0})


def write_parts(table, folder, count):
    folder.mkdir()
    size = len(table) // count
    for index in range(count):
        pq.write_table(table.slice(index * size, size), folder / f"{index:02}.parquet")
    return folder


def by_onnx_runtime(model, table):
    session = onnxruntime.InferenceSession(Path(model, "model.onnx"))
    feeds = {"word": np.array(table["word"].to_pylist(), object), "x": table["x"].to_numpy().astype(float)}
    (values,) = session.run(["value"], feeds)
    return values.tolist()


@pytest.fixture(scope="module")
def pipeline(tmp_path_factory):
    folder = tmp_path_factory.mktemp("routes")
    pq.write_table(table_of(WORDS, 4000), folder / "rows.parquet")
    return {
        "name": "words",
        "root": str(folder / "root"),
        "source": str(folder / "rows.parquet"),
        "label": {"column": "y", "task": "regression"},
        "features": {"exclude": ["id"], "columns": {"word": ["vocabulary"]}},
        "train": {"model": "gbdt"},
        "export": ["onnx"],
    }


@pytest.fixture(scope="module")
def model(pipeline):
    return shardline.run(pipeline, until="export").model


@pytest.fixture
def folders_written(monkeypatch):
    """The names of the folders in which Parquet files were put."""
    folders = set()
    replace = os.replace

    def note(source, target):
        if str(target).endswith(".parquet"):
            folders.add(Path(target).parent.name)
        replace(source, target)

    monkeypatch.setattr(os, "replace", note)
    return folders


def run_step(pipeline, source, keep="id", **changes):
    section = {"uri": str(source), "keep": [keep], "source": changes}
    return shardline.run(pipeline | {"predict": section}, until="predict").steps["predict"]


def predictions_of(step):
    return pq.read_table(Path(step.uri, "predictions")).to_pydict()


@pytest.mark.parametrize("word", WORDS)
def test_any_text_reaches_the_model_whole(model, predict, tmp_path, word):
    table = table_of([word, "a", word[:-1] + "?"], 30)
    pq.write_table(table, tmp_path / "batch.parquet")
    scored, _ = predict(model, tmp_path / "batch.parquet")
    assert scored["value"] == by_onnx_runtime(model, table)
    assert scored["value"][0] == pytest.approx(10 * WORDS.index(word), abs=1)


@pytest.mark.parametrize(
    ("files", "changes", "is_landed"),
    [(1, {}, False), (3, {}, False), (12, {}, True), (1, {"partition_size": "10KB"}, True)],
    ids=["one file", "a few files", "many small files", "a large partition"],
)
def test_both_routes_give_the_same(pipeline, model, tmp_path, monkeypatch, folders_written, files, changes, is_landed):
    monkeypatch.setattr("shardline.formats.typed_files._MOST_ROWS_PER_BATCH", 5000)
    table = table_of(["a", "日本語", "new", "", " a"], 12_000)
    step = run_step(pipeline, write_parts(table, tmp_path / "batch", files), **changes)
    assert ("rows" in folders_written) == is_landed

    respelled = table_of(["a", "日本語", "new", "", "a"], 12_000)
    assert predictions_of(step) == {"id": list(range(12_000)), "value": by_onnx_runtime(model, respelled)}
    assert step.manifest.details["columns"]["word"] == {"missing": 2400, "unknown": 2400, "respelled": 2400}


def test_a_csv_file_is_scored_as_it_is_read(pipeline, model, tmp_path, folders_written):
    table = table_of(["a", "日本語", "new"], 3000)
    formats.csv(table, tmp_path / "batch.csv")
    step = run_step(pipeline, tmp_path / "batch.csv", partition_size="16KB")
    assert "rows" not in folders_written
    assert len(step.manifest.files) > 1
    assert predictions_of(step) == {"id": list(range(3000)), "value": by_onnx_runtime(model, table)}


def test_a_late_value_revises_a_type_and_bad_rows_are_set_aside(pipeline, model, tmp_path, folders_written):
    table = table_of(["a", "new"], 30_000)
    rows = table.rename_columns({"id": "ticket"}).to_pylist()  # Training has settled the type of `id`.
    rows[28_000]["ticket"] = 0.5  # Beyond the sample that detection reads.
    rows[5]["x"] = "bad"
    rows[29_001]["x"] = "bad"
    (tmp_path / "batch.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))

    step = run_step(pipeline, tmp_path / "batch.jsonl", keep="ticket", partition_size="400KB", max_bad_rows=2)
    assert "rows" not in folders_written
    good = [place for place, row in enumerate(rows) if row["x"] != "bad"]
    tickets = [rows[place]["ticket"] for place in good]
    assert predictions_of(step) == {"ticket": tickets, "value": by_onnx_runtime(model, table.take(good))}
    assert step.manifest.details["columns"]["word"]["unknown"] == 14_998
    rejections = Path(step.uri, "rejected.jsonl").read_text().splitlines()
    assert [json.loads(rejection)["line"] for rejection in rejections] == [6, 29_002]


def test_the_reader_travels_to_beams_workers(pipeline, model, tmp_path, folders_written):
    table = table_of(["a", "日本語", "new"], 300)
    on_beam = pipeline | {"beam": {"options": {"direct_num_workers": "2"}}}
    step = run_step(on_beam, write_parts(table, tmp_path / "batch", 3))
    assert "rows" not in folders_written
    assert step.manifest.details["reused_files"] == 0
    assert predictions_of(step) == {"id": list(range(300)), "value": by_onnx_runtime(model, table)}


def test_only_a_changed_file_is_scored_again(pipeline, model, tmp_path):
    table = table_of(["a", "new"], 300)
    batch = write_parts(table, tmp_path / "batch", 3)
    run_step(pipeline, batch)
    changed = pa.concat_tables([table[:200], table_of(["日本語"], 100)])
    pq.write_table(changed[200:], batch / "02.parquet")

    step = run_step(pipeline, batch)
    assert (step.manifest.details["reused_partitions"], step.manifest.details["reused_files"]) == (2, 2)
    assert predictions_of(step)["value"] == by_onnx_runtime(model, changed)
    assert step.manifest.details["columns"]["word"]["unknown"] == 100


def test_another_model_takes_none_of_the_predictions(pipeline, model, tmp_path):
    batch = write_parts(table_of(WORDS, 300), tmp_path / "batch", 1)
    first = run_step(pipeline, batch)
    second = run_step(pipeline | {"train": {"model": "gbdt", "options": {"learning_rate": 0.5}}}, batch)
    assert second.manifest.details["reused_files"] == 0
    assert predictions_of(second)["value"] != predictions_of(first)["value"]


def test_a_file_that_has_left_the_window_is_not_counted(pipeline, model, tmp_path):
    table = table_of(["a", "new"], 300)
    (tmp_path / "batch").mkdir()
    formats.csv(table[:100], tmp_path / "batch/0.csv")
    formats.csv(table[200:], tmp_path / "batch/1.csv")
    for first, rows in ((-50, 200), (150, 100)):
        step = run_step(pipeline | {"params": {"first": first}}, tmp_path / "batch", where="id >= :first")
        assert step.rows == {"predictions": rows}
        assert step.manifest.details["columns"]["word"]["unknown"] == rows // 2
    assert step.manifest.details["reused_partitions"] == 2
