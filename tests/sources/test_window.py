"""What the bounds of some rows say about a window, against what `where` does to the rows themselves."""

import datetime as dt
import itertools

import pyarrow as pa
import pytest

from shardline.spec.source import SourceSettings
from shardline.tables.expressions import Expressions
from shardline.tables.source import Batch, ReadLog
from shardline.tables.window import Window

DAYS = ["2026-03-01", "2026-03-02", "2026-03-03", "2026-03-05"]
KEY = "abcdef00-0000-0000-0000-000000000000"
ROWS = pa.table(
    {
        "day": [dt.date(2026, 3, 2), None, dt.date(2026, 3, 3)],
        "seen": pa.array([1772409600 * 10**9 + 1, None, 1772496000 * 10**9], pa.timestamp("ns", "Asia/Tokyo")),
        "text": pa.array(["2026-03-02", None, "2026-03-03"]).dictionary_encode(),
        "n": [9, None, 10],
        "key": [KEY, None, KEY],
        "nothing": pa.nulls(3, pa.date32()),
    }
)


def judged(where, value):
    """The verdict, and the places of the rows that pass."""
    expressions = Expressions.check(SourceSettings(uri="x", where=where), {"p": value}, ROWS.schema)
    window = Window.of(expressions.where, ROWS.schema)
    (verdict,) = window.judge([window.bounds_of(ROWS)])
    _, places, _ = expressions.apply(Batch.counted(ROWS, 0), ReadLog(0))
    return verdict, places.tolist()


@pytest.mark.parametrize(
    ("operand", "values"),
    [("day", DAYS), ("seen", DAYS), ("text", DAYS), ("text::DATE", DAYS), ("n", [8, 9, 9.5, 11]), ("-n / 2", [-5, 0])],
)
def test_bounds_tell_exactly_which_rows_are_all_inside_or_all_outside(operand, values):
    for sign, value in itertools.product(["<", "<=", ">", ">="], values):
        for where in (f"{operand} {sign} :p", f":p {sign} {operand}"):
            verdict, passing = judged(where, value)
            assert verdict.is_outside == (passing == []), (where, value)
            assert verdict.values == ({} if passing == [0, 2] else {"p": value}), (where, value)


@pytest.mark.parametrize(
    ("where", "value"),
    [
        ("key::UUID = :p", KEY.upper()),
        ("upper(key) COLLATE NOCASE >= :p", "ab"),
        ("n::VARCHAR = :p", 9),
        ("n + :p > 0", 1),
        ("n >= :p OR n IS NULL", 1),
        ("n <> :p", 1),
    ],
)
def test_a_term_that_bounds_cannot_judge_keeps_its_parameter(where, value):
    verdict, passing = judged(where, value)
    assert passing
    assert (verdict.is_outside, verdict.values) == (False, {"p": value})


def test_rows_with_no_value_are_outside_every_window():
    assert judged("nothing >= :p", DAYS[0])[0].is_outside


@pytest.mark.parametrize(
    "where",
    [
        "day BETWEEN :p AND TIMESTAMP '2026-03-09'",
        "day BETWEEN TIMESTAMP '2026-02-01' AND :p",
        "day BETWEEN :p AND DATE '2026-03-09'",
        "day IN (:p, TIMESTAMP '2026-03-09')",
        "day IN (:p, DATE '2026-03-09')",
    ],
)
def test_a_verdict_holds_whichever_constant_decides_the_type_of_a_comparison(where):
    verdicts = []
    for day, clock in itertools.product(DAYS, ["", "T02:00:00"]):
        verdict, passing = judged(where, day + clock)
        if verdict.is_outside:
            assert passing == [], day + clock
        elif not verdict.values:
            assert passing == [0, 2], day + clock
        verdicts.append(verdict)
    assert any(verdict.is_outside for verdict in verdicts)
