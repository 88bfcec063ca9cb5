"""Our small kernels give what Arrow's slower ones give, on slices too."""

import numpy as np
import pyarrow as pa
import pytest

from shardline.compute import arrays
from shardline.tables import row_hash
from shardline.tensors.backends import arrow

ROWS = 20_000


@pytest.fixture(params=[0, 3, 13])
def table(request):
    random = np.random.default_rng(0)
    blank = random.random(ROWS) < 0.2
    numbers = random.integers(-100, 100, ROWS)
    whole = pa.table(
        {
            "int8": pa.array(numbers.astype(np.int8), mask=blank),
            "uint64": pa.array(numbers.astype(np.uint64), mask=blank),
            "float": pa.array(numbers / 3, mask=np.roll(blank, 1)),
            "truth": pa.array(numbers > 0, mask=blank),
            "text": pa.array(random.zipf(1.2, ROWS).astype(str), mask=blank).dictionary_encode(),
            "word": pa.array(np.where(blank, "a", "2024-01-31")).dictionary_encode(),
            "nothing": pa.nulls(ROWS, pa.string()).dictionary_encode(),
        }
    )
    return whole.slice(request.param)


def test_masks_and_filled_integers(table):
    assert arrays.mask(table["truth"]).tolist() == table["truth"].fill_null(False).to_pylist()
    for name in ("int8", "uint64"):
        assert arrays.filled(arrays.whole(table[name]), 99).tolist() == table[name].fill_null(99).to_pylist()


@pytest.mark.parametrize("count", [0, 1000])
def test_taken_rows(table, count):
    rows = np.random.default_rng(1).integers(len(table), size=count)
    taken = arrays.take_rows(table, rows)
    taken.validate(full=True)
    assert taken.equals(table.take(rows))


@pytest.mark.parametrize("name", ["text", "word", "nothing"])
def test_a_compacted_dictionary_has_only_the_values_in_use(table, name):
    column = arrays.whole(table[name])[:50]
    compacted = arrays.compact(column)
    compacted.validate(full=True)
    assert compacted.to_pylist() == column.to_pylist()
    assert sorted(compacted.dictionary.to_pylist()) == sorted(set(column.drop_null().to_pylist()))


def test_encoded_text_hashes_as_plain_text_does(table):
    plain = pa.table([arrays.decoded(column) for column in table.columns], table.column_names)
    assert np.array_equal(row_hash.of_row(table), row_hash.of_row(plain))


def test_logarithms_of_counts_and_of_other_numbers_are_numpys():
    values = np.array([[0, 1, 32_767, 32_768, 1e300], [0.5, -0.5, -3, np.nan, np.inf]])
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(arrow.log1p(values), np.log1p(values))
