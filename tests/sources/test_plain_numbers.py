"""A column that is cast at once gets what the rules for each distinct value give it."""

from dataclasses import replace

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardline.tables import cells, plain_numbers

TEXTS = st.one_of(
    st.none(),
    st.text("0123456789-./", max_size=5),
    st.integers(-(2**64), 2**64).map(str),
    st.floats(allow_nan=False).map("{:.3f}".format),
    st.sampled_from(["0x1F", "+5", "1e3", "1,000", " 7", "NA", "inf", "9007199254740993"]),
)


@given(
    st.lists(TEXTS, max_size=4),
    st.sampled_from(["int", "float"]),
    st.sampled_from(["declared", "sampled"]),
    st.integers(0, 1),
)
def test_it_gives_what_the_rules_give(texts, kind, basis, offset):
    column = cells.Column("x", kind, basis)
    values = pa.array(["007", *texts], pa.string())[offset:]
    numbers = plain_numbers.cast(values, column.type)
    by_rules = cells.convert(values.dictionary_encode(), column)
    if numbers is not None:
        assert numbers.equals(by_rules.values)
        assert (by_rules.bad, by_rules.doubts) == (None, {})


@pytest.mark.parametrize(
    ("texts", "kind", "expected"),
    [
        (["0", "-0", None, "10", "-205"], "int", [0, 0, None, 10, -205]),
        (["0.5", "-0.25", "3.", ".5", None, "0"], "float", [0.5, -0.25, 3, 0.5, None, 0]),
        (["1", "-01"], "int", None),
        (["1", None, "00.5"], "float", None),
        (["0x10"], "int", None),
        (["9223372036854775808"], "int", None),
        (["9007199254740993"], "float", None),
        (["1/2"], "float", None),
    ],
)
def test_only_plain_numbers_are_cast(texts, kind, expected):
    numbers = plain_numbers.cast(pa.array(texts), cells.ARROW_TYPES[kind])
    assert (numbers and numbers.to_pylist()) == expected


def test_a_number_that_stands_for_missing_and_a_decimal_comma_are_heeded():
    column = cells.Column("x", "float", "sampled")
    assert cells.convert(pa.array(["1", "-999"]), replace(column, null_values=("-999",))).values.to_pylist() == [
        1,
        None,
    ]
    assert cells.convert(pa.array(["1.500"]), replace(column, decimal=",")).values.to_pylist() == [1500]
