"""A window that moves reuses the days that it still has, and lands what a run from scratch does."""

import datetime as dt
import json
import random
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import shardline
from shardline.sources.reader import Reader

WINDOW = "day >= :start AND day < :end"
LAST_DAYS = {"time": "day", "validation": "{end} - 2d", "test": "{end} - 1d"}


def date(number):
    return dt.date(2026, 3, 1) + dt.timedelta(number)


def midnight(number):
    return dt.datetime.combine(date(number), dt.time())


def day_of_rows(number):
    return [
        {
            "id": number * 100 + row,
            "day": date(number),
            "seen": midnight(number) + dt.timedelta(hours=2 * row),
            "amount": row,
            "city": f"city {(row * 7 + number) % 5}",
            "y": row % 2,
        }
        for row in range(12)
    ]


def save(folder, layout, number, rows):
    table = pa.Table.from_pylist(rows)
    path = folder / f"{date(number)}.{layout}"
    if layout == "hive":
        table = table.drop_columns("day")
        path = folder / f"day={date(number)}" / "part.csv"
    path.parent.mkdir(parents=True, exist_ok=True)
    if layout == "parquet":
        pq.write_table(table, path, row_group_size=4)
    elif layout == "jsonl":
        path.write_text("".join(json.dumps(row, default=str) + "\n" for row in rows))
    else:
        pyarrow.csv.write_csv(table, path)


def ingest(root, source, split, start, end):
    params = {"start": str(start), "end": str(end), "city": "city 9"}
    pipeline = {"name": "n", "params": params, "source": source, "label": "y", "split": split}
    return shardline.run(pipeline, root=root, until="ingest").steps["ingest"]


def assert_same(night, scratch):
    assert night.manifest.files == scratch.manifest.files
    for file in night.manifest.files:
        assert Path(night.uri, file.path).read_bytes() == Path(scratch.uri, file.path).read_bytes()
    assert night.manifest.rows == scratch.manifest.rows
    assert night.manifest.dropped == scratch.manifest.dropped
    assert night.manifest.notices == scratch.manifest.notices


@pytest.fixture
def origins_read(monkeypatch):
    """A list that gains the origin of each partition that is read."""
    origins = []
    read = Reader.read

    def recording(self, partition, log, tally):
        origins.append(partition.origin)
        return read(self, partition, log, tally)

    monkeypatch.setattr(Reader, "read", recording)
    return origins


@pytest.mark.parametrize(
    ("layout", "source", "time"),
    [
        ("csv", {"where": WINDOW}, "day"),
        ("jsonl", {"where": WINDOW}, "day"),
        ("parquet", {"where": WINDOW}, "seen"),
        ("hive", {"where": WINDOW}, "day"),
        ("csv", {"derive": {"placed": "seen::DATE"}, "where": "placed >= :start AND placed < :end"}, "placed"),
        ("parquet", {"where": "seen::DATE BETWEEN :start AND :end::DATE - 1 AND amount > 3"}, "seen"),
        ("csv", {"where": f"{WINDOW} AND (city <> :city OR y = 1)"}, "day"),
    ],
)
def test_a_night_reads_only_the_new_day(layout, source, time, origins_read, tmp_path):
    source = {"uri": str(tmp_path / "days"), **source}
    split = LAST_DAYS | {"time": time}
    for number in range(6):
        save(tmp_path / "days", layout, number, day_of_rows(number))
    nights = [ingest(tmp_path / "root", source, split, date(1), date(6))]
    for number in (6, 7):
        save(tmp_path / "days", layout, number, day_of_rows(number))
        origins_read.clear()
        nights.append(ingest(tmp_path / "root", source, split, date(number - 4), date(number + 1)))
        (origin,) = origins_read
        assert str(date(number)) in origin
    assert "partitions reused" in nights[-1].manifest.summary
    assert_same(nights[-1], ingest(tmp_path / "scratch", source, split, date(3), date(8)))

    # The sixth day is the last of each of these in turn.
    last_files = []
    for night, folder in zip(nights, ("test", "validation", "train"), strict=True):
        paths = [file.path for file in night.manifest.files if file.path.startswith(folder) and file.rows]
        last_files.append(Path(night.uri, paths[-1]))
    assert all(file.samefile(last_files[0]) for file in last_files)


@pytest.mark.parametrize("layout", ["csv", "parquet"])
def test_changed_and_late_days_are_noticed(layout, origins_read, tmp_path):
    days = tmp_path / "days"
    source = {"uri": str(days), "where": WINDOW}
    for number in (0, 1, 2, 4, 5, 6):
        save(days, layout, number, day_of_rows(number))
    ingest(tmp_path / "root", source, LAST_DAYS, date(1), date(7))

    save(days, layout, 0, day_of_rows(0) + day_of_rows(2)[:1])  # A file outside the window gains a row inside it.
    save(days, layout, 2, [row | {"amount": 7} for row in day_of_rows(2)])
    save(days, layout, 3, day_of_rows(3))
    origins_read.clear()
    night = ingest(tmp_path / "root", source, LAST_DAYS, date(2), date(7))
    assert sorted(Path(origin).stem for origin in origins_read) == [str(date(number)) for number in (0, 2, 3)]
    assert night.rows == {"train": 37, "validation": 12, "test": 12}
    assert_same(night, ingest(tmp_path / "scratch", source, LAST_DAYS, date(2), date(7)))


def test_row_groups_that_one_window_left_unread_are_read_for_a_wider_one(tmp_path):
    source = {"uri": str(tmp_path / "days"), "where": "seen >= :start AND seen < :end"}
    save(tmp_path / "days", "parquet", 0, day_of_rows(0))
    narrow = ingest(tmp_path / "root", source, {"time": "seen", "test": "{end}"}, "2026-03-01T08:00", date(1))
    wide = ingest(tmp_path / "root", source, {"time": "seen", "test": "{end}"}, date(0), date(1))
    assert (narrow.rows["train"], wide.rows["train"]) == (8, 12)


def test_what_is_known_of_each_day_outlasts_the_night_that_read_it(origins_read, tmp_path):
    source = {"uri": str(tmp_path / "days"), "where": WINDOW}
    for number in range(6):
        save(tmp_path / "days", "csv", number, day_of_rows(number))
    first = ingest(tmp_path / "root", source, LAST_DAYS, date(1), date(6))
    second = ingest(tmp_path / "root", source, LAST_DAYS, date(2), date(6))
    shutil.rmtree(first.uri)
    for marker in (tmp_path / "root" / "_partitions").glob("*.json"):  # As cleaning does.
        if not second.uri.endswith(json.loads(marker.read_text())["partition"]["folder"]):
            marker.unlink()
    origins_read.clear()
    assert sum(ingest(tmp_path / "root", source, LAST_DAYS, date(3), date(6)).rows.values()) == 36
    assert not origins_read


def test_a_query_with_the_window_in_it_reuses_the_ranges_whose_checksum_stays(origins_read, tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as connection, connection:
        connection.execute("CREATE TABLE orders (id INTEGER, day DATE, y INTEGER)")
        rows = [(row["id"], str(row["day"]), row["y"]) for number in range(6) for row in day_of_rows(number)]
        connection.executemany("INSERT INTO orders VALUES (?, ?, ?)", rows)
    source = {
        "uri": str(tmp_path / "shop.db"),
        "query": f"SELECT * FROM orders WHERE {WINDOW}",
        "partition": {"column": "day", "every": "1d", "start": "{end} - 5d", "end": "{end}"},
    }
    ingest(tmp_path / "root", source, LAST_DAYS, date(0), date(5))
    origins_read.clear()
    night = ingest(tmp_path / "root", source, LAST_DAYS, date(1), date(6))
    assert len(origins_read) == 1
    assert night.rows == {"train": 36, "validation": 12, "test": 12}
    assert_same(night, ingest(tmp_path / "scratch", source, LAST_DAYS, date(1), date(6)))


def awkward_day(chance, number):
    """Rows that may lack a time, belong to another day, be rejected, or widen a column."""
    rows = day_of_rows(number)
    if chance.random() < 0.3:
        chance.choice(rows)["seen"] = None
    if chance.random() < 0.2:
        chance.choice(rows).update(day=None)
    if chance.random() < 0.2:
        chance.choice(rows).update(day=date(number - 2), seen=midnight(number - 2))
    if chance.random() < 0.2:
        chance.choice(rows)["amount"] = -1
    if chance.random() < 0.15:
        chance.choice(rows)["amount"] = 0.5
    return rows


def check_random_nights(seed, folder):
    chance = random.Random(seed)
    layout = ("csv", "parquet", "hive", "jsonl")[seed % 4]
    where = chance.choice(
        [
            WINDOW,
            "seen >= :start AND seen < :end",
            "local >= :start AND :end > local AND amount < 8",
            "seen >= :start AND day < :end AND amount >= 4",
            "(seen >= :start OR seen IS NULL) AND day <= :end",
        ]
    )
    source = {
        "uri": str(folder / "days"),
        "derive": {"local": "seen - INTERVAL 3 HOUR", "checked": "if(amount < 0, error('negative'), 1)"},
        "where": where,
        "max_bad_rows": 100,
    }
    time = chance.choice(["day", "seen", "local"])
    split = chance.choice([LAST_DAYS | {"time": time}, {"time": time, "validation": 0.25, "test": 0.15}, {"key": "id"}])
    for number in range(8):
        save(folder / "days", layout, number, awkward_day(chance, number))

    reused = 0
    for night in range(4):
        start = midnight(chance.randrange(3)) + dt.timedelta(hours=chance.choice([0, 0, 9]))
        end = midnight(chance.randrange(7, 9)) + dt.timedelta(hours=chance.choice([0, 0, 15]))
        if chance.random() < 0.4:
            number = chance.randrange(9)
            save(folder / "days", layout, number, awkward_day(chance, number))
        landed = ingest(folder / "root", source, split, start, end)
        if night:
            assert_same(landed, ingest(folder / f"scratch-{night}", source, split, start, end))
        reused += landed.manifest.details["reused_partitions"]
    assert reused or " OR " in where  # Bounds tell nothing about such a term.


@pytest.fixture
def short_samples(monkeypatch):
    """Types are guessed from the first file alone, so that later days revise them."""
    monkeypatch.setattr("shardline.detection.text_files._SAMPLE_FILES", 1)


@pytest.mark.parametrize("seed", range(4))
def test_any_nights_equal_runs_from_scratch(seed, short_samples, tmp_path):
    check_random_nights(seed, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4, 16))
def test_more_nights_equal_runs_from_scratch(seed, short_samples, tmp_path):
    check_random_nights(seed, tmp_path)
