"""What is guessed is recorded and written out by `init`, and a model's settings fit the sources that it scores."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from support import formats

import shardline
from shardline.sources.replay import replay
from shardline.spec.predict import PredictSettings

ROWS = [[f"{n % 28 + 1}/01/2026", f"{n},5", "ab"[n % 2]] for n in range(60)]
SPELLING = {"decimal": ",", "day_first": True}
FILES = {
    "csv": (
        lambda path: path.write_bytes("\n".join(["Café", "day;x;y", *map(";".join, ROWS)]).encode("cp1252")),
        {"encoding": "cp1252", "delimiter": ";", "header": True, "skip_lines": 1, **SPELLING},
    ),
    "workbook": (
        lambda path: formats.workbook({"notes": [["Café"]], "data": [["Title"], ["day", "x", "y"], *ROWS]}, path),
        {"sheet": "data", "header": True, "skip_lines": 1, **SPELLING},
    ),
    "json": (
        lambda path: path.write_text(json.dumps({"items": [{"x": n, "y": n % 2} for n in range(60)]})),
        {"records": "items"},
    ),
}


@pytest.mark.parametrize("kind", FILES)
def test_init_pins_every_guess(tmp_path, kind):
    save, guesses = FILES[kind]
    save(tmp_path / "data")
    file = shardline.init(tmp_path / "data", "y", tmp_path / "pipeline.yaml")
    assert shardline.load(file).source.model_dump(exclude_unset=True, exclude={"uri", "types"}) == guesses
    manifest = json.loads(Path(shardline.run(file, until="ingest").steps["ingest"].uri, "manifest.json").read_text())
    assert manifest["details"]["detected"] == guesses
    assert [notice for notice in manifest["notices"] if "decimal comma" not in notice] == []


def test_a_source_to_score_may_lack_the_label_or_have_another_format(tmp_path):
    np.savez(tmp_path / "t.npz", x=[1, 2], other=[1])
    formats.tsv(pa.table({"x": [1, 2], "extra": [3, 4]}), tmp_path / "t.tsv")
    recorded = {"uri": "old", "variables": ["x", "y"], "select": ["x", "y"], "sheet": "data", "delimiter": ","}
    for name in ("t.npz", "t.tsv"):
        reader, _ = replay(recorded, PredictSettings(uri=str(tmp_path / name)), {}, ["x"], ["x"], "y")
        assert reader.schema.names == ["x"]


def test_init_names_a_module_from_the_folder_of_the_file_that_it_writes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("rows.csv").write_text("x,y\n" + "".join(f"{n % 7},{n % 2}\n" for n in range(60)))
    Path("mine.py").write_text("def build(spec): ...\n")
    file = shardline.init("rows.csv", "y", "jobs/pipeline.yaml", set={"train.model": "mine:build"})
    assert shardline.load(file).code == {"../mine.py": "def build(spec): ...\n"}
