"""What a text file gives never depends on `partition_size`: its rows, types, counts, notices and rejected lines."""

import json
import random
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shardline import InputError
from shardline.compute.beam import Beam
from shardline.detection import documents, text_files
from shardline.formats.csv import blocks, records
from shardline.formats.csv import reader as csv_reader
from shardline.formats.documents import source as document_source
from shardline.sources import landing
from shardline.sources.reader import Reader
from shardline.spec.beam import BeamSettings
from shardline.spec.source import SourceSettings
from shardline.store.cache import Attempt
from shardline.tables.source import detected_settings

SEEDS = range(5)
FILES_PER_SEED = 6
# The usual values of a column, and odd ones that may turn up anywhere.
COLUMNS = [
    (["1", "20", "-3"], ["1.5", "007", "oops", "NA", "99999999999999999999"]),
    (["1.5", "2.25"], ["9007199254740993", "n/a", "1,234", "?"]),
    (["Paris", "Oslo", "Zürich"], ['5" disk', "two\nlines", "a, b", "Total", "1,x\n2,y\n" * 8, "café"]),
    (["plain"], ["Zürich", "€5"]),
    (["01/02/2026", "03/03/2026"], ["13/02/2026", "02/13/2026", "soon", "2026-01-31 08:00"]),
    ([""], ["7", "2026-01-31", "word", "true", "1.5"]),
]


@pytest.fixture(autouse=True)
def small_windows(monkeypatch):
    """Files of a kilobyte then have rows beyond the sample, and quotes beyond the look behind."""
    monkeypatch.setattr(text_files, "_SAMPLE", 120)
    monkeypatch.setattr(csv_reader, "_LOOK_BEHIND", 40)
    monkeypatch.setattr(records, "_LOOK_BACK", 100)
    monkeypatch.setattr(blocks, "_LOOK_AHEAD", 100)
    monkeypatch.setattr(document_source, "SAMPLE", 120)
    monkeypatch.setattr(documents, "_LATE_EXAMPLES", 3)


def awkward_rows(draw):
    columns = draw.choices(COLUMNS, k=draw.randint(1, 4))
    odd = draw.choice([0, 0.02, 0.1])
    count = draw.randint(3, 60)
    return [[draw.choice(rare if draw.random() < odd else usual) for usual, rare in columns] for _ in range(count)]


def awkward_bytes(draw, text):
    data = text.encode(draw.choice(["utf-8", "utf-8", "utf-8-sig", "cp1252"]))
    if draw.random() < 0.15:
        place = draw.randrange(len(data))
        data = data[:place] + b"\xe9" + data[place:]
    return data


def awkward_csv(draw):
    rows = awkward_rows(draw)
    width = len(rows[0])
    gap = draw.choice(",;\t")

    def spelled(cell):
        needs_quotes = gap in cell or "\n" in cell or draw.random() < 0.1
        return '"' + cell.replace('"', '""') + '"' if needs_quotes else cell

    header = gap.join(f"c{place}" for place in range(width))
    lines = [gap.join(map(spelled, row)) for row in rows]
    for _ in range(draw.randint(0, 3)):
        stray = draw.choice(["", "  ", gap * (width - 1), gap * width, header, "# remark", f"1{gap}" * 6])
        lines.insert(draw.randint(0, len(lines)), stray)
    sums = [str(sum(int(cell) for cell in column if cell in ("1", "20", "-3"))) for column in zip(*rows, strict=True)]
    above = draw.choice([[], [], ["Report", ""], ["# made today"]])
    total = gap.join(["Total", *draw.choice([sums, ["280"] * width])[1:]])
    below = draw.choice([[], [total], [total, "", gap * (width - 1)], ["```"], ["", "Source: a survey", "(c) 2026"]])
    end = draw.choice(["\n", "\r\n", "\r"])
    text = end.join([*above, header, *lines, *below]) + draw.choice(["", end, end * 150])
    settings = {"skip_footer": draw.choice([None, None, 0, 2, 5]), "keep_empty_rows": draw.random() < 0.3}
    return awkward_bytes(draw, text), settings


def awkward_json_lines(draw):
    def value(cell):
        try:
            return json.loads(cell)
        except ValueError:
            return cell

    rows = [{f"c{place}": value(cell) for place, cell in enumerate(row) if cell} for row in awkward_rows(draw)]
    lines = [json.dumps({"n": 1} | row, ensure_ascii=False) for row in rows]
    for _ in range(draw.randint(0, 3)):
        lines.insert(draw.randint(3, len(lines)), draw.choice(["", "{", '{"late": {"a": [1]}}', "7"]))
    return awkward_bytes(draw, draw.choice(["\n", "\r\n"]).join(lines)), {"format": "json"}


def outcome(path, root, **settings):
    """All that a user would see, or None for a refusal, which may name any one of several faults.

    Only the note that a file could not be shared out among workers is about partitions.
    """
    shutil.rmtree(root, ignore_errors=True)
    attempt = Attempt(str(root), "work", "work")
    try:
        reader = Reader.open(SourceSettings(uri=str(path), **settings), {})
        landed = landing.land(reader, attempt, Beam(BeamSettings(workers=1), attempt.scratch))
    except InputError:
        return None
    paths = [Path(attempt.uri, file.path) for file in landed.files]
    table = pa.concat_tables(pq.read_table(part) for part in paths if part.suffix == ".parquet")
    return {
        "types": table.schema,
        "rows": table.to_pylist(),
        "dropped": landed.dropped,
        "notices": [notice for notice in landed.notices if "read by one worker" not in notice],
        "detected": detected_settings(landed.reader.source),
        "rejected": [part.read_text() for part in paths if part.suffix == ".jsonl"],
    }


@pytest.mark.parametrize("make", [awkward_csv, awkward_json_lines])
@pytest.mark.parametrize("seed", SEEDS)
def test_an_awkward_file_gives_the_same_result_however_it_is_split(tmp_path, make, seed):
    draw = random.Random(seed)
    read = 0
    for _ in range(FILES_PER_SEED):
        data, settings = make(draw)
        settings["max_bad_rows"] = draw.choice([0, 2, 100, 100])
        (tmp_path / "data").write_bytes(data)
        whole = outcome(tmp_path / "data", tmp_path / "root", **settings)
        for parts in (2, draw.randint(3, 12)):
            size = len(data) // parts + 1
            split = outcome(tmp_path / "data", tmp_path / "root", partition_size=size, **settings)
            assert split == whole, (data, settings, size)
        read += whole is not None
    assert read
