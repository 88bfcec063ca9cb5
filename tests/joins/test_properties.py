"""Joins against a row-by-row reading of their rules, on tables that are thick with ties, gaps and late rows."""

import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.joins import added_columns, aggregate_of, checked_join, elapsed, in_memory, length, run_join, visible_rows

from shardline.joins.matching import Matcher, in_row_order

# New York's clocks go back an hour within these hours.
FIRST = datetime(2026, 11, 1, 3, tzinfo=UTC)
TIME_TYPES = [
    pa.timestamp("us", "UTC"),
    pa.timestamp("ms", "America/New_York"),
    pa.timestamp("ns", "Asia/Kolkata"),
    pa.timestamp("us"),
]
CONDITIONS = {None: lambda row: True, "word = 'a'": lambda row: row["word"] == "a"}
FUNCTIONS = [
    *((function, "*") for function in ("count", "since")),
    *((function, "number") for function in ("count", "sum", "mean", "min", "max", "std", "last", "distinct", "since")),
    *((function, "word") for function in ("last", "distinct")),
]

# Times on a coarse grid meet the edges of windows exactly.
near_times = st.integers(0, 12).map(lambda step: FIRST + timedelta(minutes=30 * step))
times = st.one_of(near_times, near_times, near_times, st.sampled_from([None, FIRST.replace(year=1700)]))
keys = {"shop": st.sampled_from(["a", "a", "a", "b", "", None]), "item": st.sampled_from([1, 1, 1, -2, None])}
numbers = st.one_of(st.none(), st.integers(-3, 3).map(float), st.floats(-1e6, 1e6, width=32))
words = st.sampled_from(["a", "b", "ü", None])
our_rows = st.lists(st.fixed_dictionaries({**keys, "t": times}), min_size=2, max_size=25)
their_row = st.fixed_dictionaries({**keys, "t": times, "number": numbers, "word": words})
their_rows = st.lists(their_row, min_size=8, max_size=40)
limits = st.sampled_from([None, "90m", "2h", "5h"])


@st.composite
def joins(draw):
    join = {"key": draw(st.sampled_from([["shop"], ["item"], ["shop", "item"]])), "time": "t", "at": "t"}
    join["delay"] = draw(st.sampled_from(["0s", "30m", "1h"]))
    if draw(st.booleans()):
        return join | {"max_age": draw(limits), "columns": ["number", "word"]}
    aggregates = {}
    for function, column in FUNCTIONS:
        where = draw(st.sampled_from(list(CONDITIONS)))
        aggregates[f"{function} {column}"] = {function: column, "over": draw(limits), "where": where}
    if draw(st.booleans()):  # Only then is there a limit to how far the whole join reaches.
        aggregates = {name: aggregate | {"over": aggregate["over"] or "2h"} for name, aggregate in aggregates.items()}
    return join | {"aggregate": aggregates}


def as_table(rows, time_type):
    types = {"shop": pa.string(), "item": pa.int64(), "t": time_type, "number": pa.float64(), "word": pa.string()}
    return pa.Table.from_pylist(rows, pa.schema((name, types[name]) for name in rows[0]))


def expected_columns(ours, theirs, join):
    def visible(row, limit):
        return visible_rows(row, theirs, join["key"], join["delay"], limit)

    if "aggregate" not in join:
        latest = [(visible(row, join["max_age"]) or [{}])[-1] for row in ours]
        return {column: [row.get(column) for row in latest] for column in join["columns"]}
    columns = {}
    for name, aggregate in join["aggregate"].items():
        function, column = name.split()
        windows = [list(filter(CONDITIONS[aggregate["where"]], visible(row, aggregate["over"]))) for row in ours]
        columns[name] = [
            aggregate_of(function, column, rows, row["t"]) for rows, row in zip(windows, ours, strict=True)
        ]
    return columns


def assert_same(actual, expected):
    assert list(actual) == list(expected)
    for name, values in expected.items():
        roughly = [pytest.approx(value, rel=1e-9, abs=1e-8) if isinstance(value, float) else value for value in values]
        assert actual[name] == roughly, name


def by_the_step(ours, theirs, join, files):
    with tempfile.TemporaryDirectory() as folder:
        return added_columns(run_join(Path(folder), ours, theirs, files, **join))


@settings(max_examples=60)
@given(our_rows, their_rows, joins(), st.sampled_from(TIME_TYPES), st.sampled_from(TIME_TYPES))
def test_matching_follows_the_rules(ours, theirs, join, our_type, their_type):
    actual = in_memory(as_table(ours, our_type), as_table(theirs, their_type), join)
    assert_same(actual, expected_columns(ours, theirs, join))


@settings(max_examples=25)
@given(our_rows, their_rows, joins())
def test_a_kept_matcher_gives_a_row_alone_the_same_bits_as_among_others(ours, theirs, join):
    our_table = as_table(ours, TIME_TYPES[0])
    their_table = as_table(theirs, TIME_TYPES[0])
    checked = checked_join(our_table, their_table, join)
    matcher = Matcher(checked, checked.prepare_theirs(their_table), is_kept=True)
    together = in_memory(our_table, their_table, join)
    for row in range(len(ours)):
        alone = in_row_order(checked, matcher.match(checked.prepare_ours(our_table.slice(row, 1))), 0, 1)
        assert {name: alone[f"j_{name}"][0].as_py() for name in together} == {
            name: values[row] for name, values in together.items()
        }


@pytest.mark.slow
@settings(max_examples=12)
@given(our_rows, their_rows, joins(), st.sampled_from(TIME_TYPES), st.integers(1, 4), st.booleans())
def test_the_step_follows_the_rules_however_the_rows_lie(any_route, ours, theirs, join, their_type, files, by_time):
    if by_time:  # Then a file of ours sees only some of theirs.
        ours.sort(key=lambda row: row["t"] or FIRST)
        theirs.sort(key=lambda row: row["t"] or FIRST)
    tables = (as_table(ours, TIME_TYPES[0]), as_table(theirs, their_type))
    actual = by_the_step(*tables, join, files)
    assert_same(actual, expected_columns(ours, theirs, join))
    assert actual == in_memory(*tables, join)  # To the last bit.


wild_numbers = st.one_of(st.none(), st.floats(allow_nan=False))


@settings(max_examples=60)
@given(our_rows, their_rows, joins(), near_times, st.data())
def test_no_row_that_is_not_yet_visible_changes_a_feature(ours, theirs, join, now, data):
    def is_known(row):
        return row["t"] is not None and elapsed(row["t"], now) > length(join["delay"])

    # Every row that is not known now is removed, and others are put in anywhere: from the very edge on, with any value.
    future_times = st.integers(0, 4).map(lambda step: now - length(join["delay"]) + timedelta(minutes=30 * step))
    future_row = st.fixed_dictionaries({**keys, "t": future_times, "number": wild_numbers, "word": words})
    changed = [row for row in theirs if is_known(row)]
    for row in data.draw(st.lists(future_row, min_size=5, max_size=20)):
        changed.insert(data.draw(st.integers(0, len(changed))), row)

    asked = [row | {"t": min(row["t"] or now, now)} for row in ours]
    our_table = as_table(asked, TIME_TYPES[0])
    before = in_memory(our_table, as_table(theirs, TIME_TYPES[0]), join)
    assert in_memory(our_table, as_table(changed, TIME_TYPES[0]), join) == before
