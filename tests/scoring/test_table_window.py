"""Which rows of a join's table count for a batch, where training chose them by its window."""

import datetime as dt
import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

import deltalake
import pyarrow as pa
import pytest
from support import databases, formats

import shardline
from shardline.errors import InputError, ShardlineError
from shardline.scoring.table_window import BatchParams, for_table
from shardline.sources.reader import Reader, Tally
from shardline.spec.source import SourceSettings
from shardline.tables.source import ReadLog

TRAINED = {"start": "2026-01-03", "end": "2026-01-06", "stamp": 20260106, "cap": 5}
NUMBERS = range(1, 10)
DAYS = pa.table(
    {
        "n": NUMBERS,
        "day": [dt.date(2026, 1, number) for number in NUMBERS],
        "digits": [20260100 + number for number in NUMBERS],
    }
)


@pytest.fixture
def chosen(tmp_path):
    """The days of January that a `where` of training lets through now, and the warnings."""
    formats.parquet(DAYS, tmp_path / "days.parquet")

    def read(where, given={}, is_lookup=False):
        params = BatchParams(TRAINED, TRAINED | given, given)
        window = for_table({"where": where}, params, is_lookup)
        reader = Reader.open(SourceSettings(uri=str(tmp_path / "days.parquet"), **window.settings), params.values)
        numbers = []
        for partition in reader.source.partitions():
            for _, table in reader.read(partition, ReadLog(limit=0), Tally()):
                numbers += table["n"].to_pylist()
        return numbers, window.warnings

    return read


@pytest.mark.parametrize(
    "where",
    [
        "day >= :start and day < :end",
        ":end > day and :start <= day",
        "day between :start and :end",
        "day >= :end::DATE - INTERVAL 3 DAY and day < :end -- not :start",
        "day >= :start and (epoch(day) < epoch(:end::DATE) or day is null)",
        "day >= :start and digits < :stamp",
    ],
)
def test_a_window_keeps_its_start_and_loses_its_end(chosen, where):
    later = {"start": "2026-01-08", "end": "2026-01-09"}
    assert chosen(where) == chosen(where, later) == ([3, 4, 5, 6, 7, 8, 9], [])


def test_an_earlier_start_holds(chosen):
    assert chosen("day >= :start and day < :end", {"start": "2026-01-02"}) == ([2, 3, 4, 5, 6, 7, 8, 9], [])


def test_a_parameter_that_is_no_time_is_no_window(chosen):
    assert chosen("n < :cap and day < :end") == ([1, 2, 3, 4], [])
    assert chosen("n < :cap and day < :end", {"cap": 8}) == ([1, 2, 3, 4, 5, 6, 7], [])


@pytest.mark.parametrize("where", ["day = :end", "day <= :end and day + 1 > :end", "not day <> :end"])
def test_a_lookup_of_one_days_state_stays_there_with_a_warning_until_another_day_is_given(chosen, where):
    numbers, (warning,) = chosen(where, is_lookup=True)
    assert numbers == [6]
    assert warning.startswith("its `where` has end = 2026-01-06, as in training, so it may lack newer rows")
    assert chosen(where, {"end": "2026-01-08"}, is_lookup=True) == ([8], [])


@pytest.mark.parametrize(
    ("where", "is_lookup", "expected"),
    [("dayofmonth(day) <= dayofmonth(:end::DATE)", False, [1, 2, 3, 4, 5, 6]), ("day > :end", True, [7, 8, 9])],
)
def test_a_time_that_is_no_edge_of_a_window_stays_with_a_warning(chosen, where, is_lookup, expected):
    numbers, (warning,) = chosen(where, is_lookup=is_lookup)
    assert numbers == expected
    assert warning.startswith("its `where` has end = 2026-01-06, as in training")


def test_a_time_in_a_derived_column_or_a_condition_is_warned_of():
    params = BatchParams(TRAINED, TRAINED, ())
    window = for_table({"derive": {"known": "day < :end"}, "where": "known"}, params, False, ["day > :start"])
    assert [warning.partition(",")[0] for warning in window.warnings] == [
        "its `derive` has end = 2026-01-06",
        "an aggregate's `where` has start = 2026-01-03",
    ]


def test_a_lookup_ends_only_where_the_caller_says(chosen):
    assert chosen("day < :end", is_lookup=True) == (list(NUMBERS), [])
    later = {"start": "2026-01-07", "end": "2026-01-09"}
    assert chosen("day >= :start and day < :end", later, is_lookup=True) == ([7, 8], [])


def test_a_partition_of_a_join_with_a_time_keeps_its_start():
    partition = {"column": "day", "start": "{end} - 3d", "end": "{end}"}
    later = {"end": "2026-01-09"}
    window = for_table({"partition": partition}, BatchParams(TRAINED, TRAINED | later, later), is_lookup=False)
    assert window.settings == {"partition": {"column": "day", "start": "2026-01-06 - 3d"}}


SHOPS = list(range(9))
SALES = pa.table({"shop": SHOPS[:5] * 60, "y": [shop * 1.5 for shop in SHOPS[:5]] * 60})
JANUARY = {"start": "2026-01-01", "end": "2026-01-06"}


def shops(numbers):
    opened = [dt.date(2026, 1, number + 1) for number in numbers]
    return pa.table({"shop": numbers, "opened": opened, "size": [number * 10 for number in numbers]})


def shops_in_sql():
    rows = ", ".join(f"({row['shop']}, '{row['opened']}', {row['size']})" for row in shops(SHOPS).to_pylist())
    return f"CREATE TABLE shops (shop INTEGER, opened DATE, size INTEGER); INSERT INTO shops VALUES {rows}"


@pytest.fixture
def sizes_after_training(train, predict, tmp_path):
    """Trains with a lookup of the shops. Gives a function that scores all shops, and gives their sizes."""
    formats.csv(SALES, tmp_path / "sales.csv")
    formats.csv(pa.table({"shop": SHOPS}), tmp_path / "batch.csv")

    def trained(source, params=JANUARY, **sections):
        join = {"source": source, "key": "shop", "columns": ["size"]}
        run = train(tmp_path / "sales.csv", joins={"shop": join}, params=params, **sections)

        def sizes(**options):
            scored, done = predict(run.model, tmp_path / "batch.csv", keep=["shop_size"], **options)
            return scored["shop_size"], done.warnings

        return sizes, run

    return trained


ALL_SIZES = shops(SHOPS)["size"].to_pylist()
FIRST_SIZES = ALL_SIZES[:5] + [None] * 4


def test_a_partition_loses_its_end_and_a_query_keeps_it_with_a_warning(sizes_after_training, tmp_path):
    with closing(sqlite3.connect(tmp_path / "shops.db")) as connection:
        connection.executescript(shops_in_sql())
    partition = {"column": "opened", "every": "2d", "start": "{start}", "end": "{end}", "closed_before": "{end}"}
    sizes, _ = sizes_after_training({"uri": str(tmp_path / "shops.db"), "table": "shops", "partition": partition})
    assert sizes()[0] == ALL_SIZES
    moved = (tmp_path / "shops.db").rename(tmp_path / "moved.db")
    assert sizes(set={"joins.shop.source.uri": str(moved)})[0] == ALL_SIZES

    query = {"query": "SELECT * FROM shops WHERE opened < :end"}
    window = for_table(query, BatchParams(JANUARY, JANUARY, ()), is_lookup=True)
    assert window.warnings[0].startswith("its `query` has end = 2026-01-06, as in training")


def test_a_key_that_repeats_once_the_end_is_lifted_says_so(sizes_after_training, tmp_path):
    days = [pa.table({"shop": SHOPS, "day": [dt.date(2026, 1, day)] * 9, "size": [day] * 8 + [0]}) for day in (5, 6)]
    formats.csv(pa.concat_tables(days), tmp_path / "shops.csv")
    sizes, _ = sizes_after_training({"uri": str(tmp_path / "shops.csv"), "where": "day >= :start and day < :end"})
    with pytest.raises(InputError, match=r"shop: the `where` of training was applied with no end.*`--param`"):
        sizes()
    assert sizes(params={"start": "2026-01-06", "end": "2026-01-07"})[0] == [6] * 8 + [0]


def test_a_uri_keeps_its_parameters_and_the_file_its_spelling(sizes_after_training, tmp_path):
    for end, numbers in {"2026-01-06": SHOPS[:5], "2026-01-10": SHOPS}.items():
        lines = ["shop;size", "0;1", "shop;size", *(f"{number};{number * 10}" for number in numbers)]
        (tmp_path / f"{end}.txt").write_text("\n".join(lines))
    sizes, _ = sizes_after_training({"uri": f"{tmp_path}/{{end}}.txt", "skip_lines": 2})
    first, warnings = sizes()
    assert first == FIRST_SIZES
    assert warnings[0].startswith("shop: its `uri` has end = 2026-01-06, as in training")
    assert sizes(params={"end": "2026-01-10"})[0] == ALL_SIZES


@pytest.mark.slow
def test_a_version_that_was_a_parameter_gives_way_to_the_current_one(sizes_after_training, tmp_path):
    deltalake.write_deltalake(tmp_path / "shops", shops(SHOPS[:5]))
    deltalake.write_deltalake(tmp_path / "shops", shops(SHOPS[5:]), mode="append")
    sizes, run = sizes_after_training({"uri": str(tmp_path / "shops"), "version": "{version}"}, {"version": 0})
    assert shardline.lineage(run.model)["source"]["joins"]["shop"]["version"] == "0"
    assert sizes()[0] == ALL_SIZES
    assert sizes(params={"version": 0})[0] == FIRST_SIZES


@pytest.mark.slow
def test_a_password_is_offered_only_to_the_server_of_training(sizes_after_training, tmp_path):
    with databases.PostgreSQL.running() as server:
        server.execute(shops_in_sql())
        route = server.native
        sizes, run = sizes_after_training(route.source(table="shops"))
        assert sizes()[0] == ALL_SIZES

        # The same server under another name would take the password, so its refusal shows that none was offered.
        other = {"joins.shop.source.uri": route.uri.replace("127.0.0.1", "localhost")}
        with pytest.raises(ShardlineError, match="no password supplied"):
            sizes(set=other)
        assert sizes(set=other | {"joins.shop.source.password": route.settings["password"]})[0] == ALL_SIZES

        typed = {"uri": route.uri.replace("reader@", f"reader:{quote(databases.PASSWORD, safe='')}@"), "table": "shops"}
        _, run = sizes_after_training(typed, predict={"uri": str(tmp_path / "batch.csv")})
    assert run.steps["predict"].manifest.details["joins"]["shop"]["whole"]["matched"] == len(SHOPS)
    for path in Path(run.model).parents[2].rglob("*.json"):
        assert databases.PASSWORD not in path.read_text()
        assert quote(databases.PASSWORD, safe="") not in path.read_text()
