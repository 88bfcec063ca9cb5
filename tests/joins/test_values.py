"""Keys, times and values of awkward types and sizes."""

import math
import statistics
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from support.joins import added_columns, in_memory, run_join

NOON = datetime(2026, 1, 10, 12, tzinfo=UTC)
TIMED = {"key": "k", "time": "t", "at": "t"}


def hours(*offsets):
    return [NOON + timedelta(hours=offset) for offset in offsets]


def aggregated(values, **aggregates):
    """The aggregates of some values, one an hour, as a row sees them an hour after the last."""
    theirs = pa.table({"k": [1] * len(values), "t": hours(*range(-len(values), 0)), "v": values})
    columns = in_memory(pa.table({"k": [1], "t": [NOON]}), theirs, TIMED | {"aggregate": aggregates})
    return {name: value for name, (value,) in columns.items()}


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (pa.array([7, 8, None], pa.int8()), pa.array([7, 300], pa.int64())),
        (pa.array([7.0, 8.5, None]), pa.array([7, 8])),
        (pa.array([2**53 + 1, 2**53, None]), pa.array([2**53 + 1, 0], pa.uint64())),
        (pa.array([7, -1, None]), pa.array([7, 2**64 - 1], pa.uint64())),
        (pa.array([7, 8, None]), pa.array([Decimal("7.00"), Decimal("8.01")])),
        (pa.array([0.0, 1.5, None]), pa.array([-0.0, 1.25], pa.float32())),
        (pa.array(["", "A", None]), pa.array(["", "a"])),
        (pa.array(["K\u00f6ln", "Koln", None]), pa.array(["Ko\u0308ln", "Bonn"])),
        (pa.array([b"\xff", b"", None]), pa.array([b"\xff", b"\x00"])),
        (pa.array([True, False, None]), pa.array([True, None])),
        (pa.array([date(2026, 1, 1), date(2026, 1, 2), None]), pa.array([date(2026, 1, 1), date(2026, 1, 3)])),
        (pa.array([*hours(0, 1), None], pa.timestamp("ms", "Asia/Tokyo")), pa.array(hours(0, 2))),
    ],
    ids=lambda column: str(column.type),
)
def test_keys_are_compared_by_value(tmp_path, any_route, ours, theirs):
    filler = pa.nulls(4, theirs.type)  # A missing key neither matches nor repeats.
    result = run_join(tmp_path, {"k": ours}, {"k": pa.concat_arrays([theirs, filler]), "v": range(6)}, key="k")
    assert added_columns(result) == {"v": [0, None, None]}


def test_a_lookup_adds_columns_of_any_type_under_a_key_of_other_names(tmp_path, any_route):
    theirs = {
        "code": ["a", "a", "b", "c", "d"],
        "number": [1, 2, 1, 1, 1],
        "tags": [["x"], ["y", "z"], [], None, None],
        "row": [{"w": 1}, {"w": 2}, None, None, None],
        "age": [Decimal("1.50"), None, Decimal("2.25"), None, None],
    }
    result = run_join(tmp_path, {"k": ["b", "a", "z"], "number": [1, 2, 1]}, theirs, key=[{"k": "code"}, "number"])
    expected = {"tags": [[], ["y", "z"], None], "row": [None, {"w": 2}, None], "age": [Decimal("2.25"), None, None]}
    assert added_columns(result) == expected


@pytest.mark.parametrize("outlier", [1e300, math.inf])
def test_a_huge_value_before_a_window_does_not_touch_it(outlier):
    functions = {name: {name: "v", "over": "3h"} for name in ("sum", "mean", "std")}
    assert aggregated([outlier, 0.1, 0.2, 0.4], **functions) == aggregated([0.1, 0.2, 0.4], **functions)


def test_the_deviation_of_close_large_values_is_exact_enough():
    values = (1.7e9 + np.random.default_rng(0).normal(size=999)).tolist()
    assert aggregated(values, std={"std": "v"})["std"] == pytest.approx(statistics.stdev(values), rel=1e-6)
    assert aggregated([0.1] * 7, std={"std": "v"}) == {"std": 0}


def test_infinities_that_cancel_give_a_missing_value():
    assert aggregated([math.inf, -math.inf], sum={"sum": "v"}, max={"max": "v"}) == {"sum": None, "max": math.inf}


@pytest.mark.parametrize(
    "values",
    [[2**62 + 1, 2**62, 2**62 + 2], [True, False, True], hours(2, 1, 3), [date(2026, 1, day) for day in (2, 1, 3)]],
)
def test_extremes_keep_their_type(values):
    assert aggregated(values, low={"min": "v"}, high={"max": "v"}) == {"low": min(values), "high": max(values)}


def test_booleans_and_decimals_are_numbers():
    assert aggregated([True, False, None, True, True], share={"mean": "v"}) == {"share": 0.75}
    assert aggregated([Decimal("1.25"), Decimal("2.50")], sum={"sum": "v"}, min={"min": "v"}) == {
        "sum": 3.75,
        "min": 1.25,
    }


def test_times_far_apart_among_many_keys_keep_their_order():
    """Tables mark open ends with the years 1 and 9999, and then a key and a time no longer fit in 64 bits."""
    keys = np.arange(1000)
    times = [datetime.min.replace(tzinfo=UTC), *hours(-1, 0), datetime.max.replace(tzinfo=UTC)]
    theirs = pa.table({"k": np.repeat(keys, 4), "t": times * 1000, "v": np.arange(4000)})
    ours = pa.table({"k": np.tile(keys, 2), "t": hours(0) * 1000 + hours(-1) * 1000})
    assert in_memory(ours, theirs, TIMED)["v"] == [*range(1, 4000, 4), *range(0, 4000, 4)]
    counts = in_memory(ours, theirs, TIMED | {"aggregate": {"n": {"distinct": "v", "over": "1h"}}})
    assert counts["n"] == [1] * 1000 + [0] * 1000


def test_a_date_is_the_start_of_its_day(tmp_path):
    theirs = {"k": [1, 1], "t": [date(2026, 1, 9), date(2026, 1, 10)], "v": [9, 10]}
    ours = {"k": [1, 1], "t": hours(-12, 0)}
    result = run_join(tmp_path / "too soon", ours, theirs, **TIMED)
    assert added_columns(result)["v"] == [9, 10]
    assert "set `joins.j.delay: 1d`" in result.manifest.warnings[0]

    result = run_join(tmp_path / "delayed", ours, theirs, **TIMED, delay="1d")
    assert added_columns(result)["v"] == [None, 9]
    assert not result.manifest.warnings


def test_a_time_with_no_zone_beside_one_with_a_zone_is_warned_of(tmp_path):
    theirs = {"k": [1, 1], "seen": [datetime(2026, 1, 10, hour) for hour in (11, 12)], "v": [11, 12]}
    result = run_join(tmp_path / "bare", {"k": [1, 1], "t": hours(0, 5)}, theirs, **TIMED | {"time": "seen"})
    assert added_columns(result)["v"] == [11, 12]
    (warning,) = result.manifest.warnings
    assert "only 'seen' has no time zone" in warning

    source = {"uri": str(tmp_path / "bare/theirs"), "derive": {"seen": warning.rpartition("as in ")[2]}}
    result = run_join(tmp_path, {"k": [1, 1], "t": hours(0, 5)}, theirs, **TIMED | {"time": "seen", "source": source})
    assert added_columns(result)["v"] == [None, 11]
    assert not result.manifest.warnings


def test_a_row_with_no_match_can_be_read_back_whatever_their_types(tmp_path, any_route):
    pair = pa.list_(pa.field("item", pa.float32(), nullable=False), 2)
    tensor = pa.FixedShapeTensorArray.from_numpy_ndarray(np.ones((1, 1, 2)))
    required = pa.struct([pa.field("x", pa.int64(), nullable=False), pa.field("pair", pair, nullable=False)])
    theirs = {"k": [1], "pair": pa.array([[1, 2]], pair), "tensor": tensor}
    theirs["struct"] = pa.array([{"x": 1, "pair": [1, 2]}], required)
    assert added_columns(run_join(tmp_path, {"k": [1, 2]}, theirs, key="k")) == {
        "pair": [[1, 2], [None, None]],
        "tensor": [[1, 1], [None, None]],
        "struct": [{"x": 1, "pair": [1, 2]}, None],
    }


def test_midnights_are_warned_of_like_dates(tmp_path):
    result = run_join(tmp_path, {"k": [1, 1], "t": hours(0, 1)}, {"k": [1], "t": hours(-12), "v": [1]}, **TIMED)
    assert "'t' holds whole days" in result.manifest.warnings[0]


def test_an_infinite_time_is_never_visible_and_can_be_shown(tmp_path):
    theirs = {"k": [1], "t": pa.array([2**63 - 1], pa.timestamp("us", "UTC")), "v": [1]}
    result = run_join(tmp_path, {"k": [1, 1], "t": hours(0, 1)}, theirs, **TIMED)
    assert added_columns(result)["v"] == [None, None]
    assert "no row was matched" in result.manifest.warnings[0]
