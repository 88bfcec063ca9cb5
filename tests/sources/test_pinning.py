"""What is guessed is recorded and written out by `init`."""

import json
from pathlib import Path

import pytest
from support import formats

import shardline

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


def test_init_names_a_module_from_the_folder_of_the_file_that_it_writes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("rows.csv").write_text("x,y\n" + "".join(f"{n % 7},{n % 2}\n" for n in range(60)))
    Path("mine.py").write_text("def build(spec): ...\n")
    file = shardline.init("rows.csv", "y", "jobs/pipeline.yaml", set={"train.model": "mine:build"})
    assert shardline.load(file).code == {"../mine.py": "def build(spec): ...\n"}
