"""The derived columns, against pandas and against each other's back ends."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from onnx import TensorProto, helper

from shardline.models.ensemble.columns import COMBINATIONS, COUNTS, MEANS, DerivedColumns, design
from shardline.models.ensemble.columns.codes import Codes
from shardline.models.ensemble.columns.combinations import Combinations
from shardline.models.ensemble.columns.counts import Counts
from shardline.models.ensemble.columns.means import FoldSums
from shardline.tensors import expr
from shardline.tensors.backends import arrow
from shardline.tensors.backends.onnx import Builder, model_of

ROWS = 600
ALL_ROWS = np.arange(ROWS)
SMOOTHING = 3
COLUMNS_OF_CODES = (["shop"], ["item"], ["shop", "item"])


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(0)
    columns = {"shop": random.integers(9, size=ROWS), "item": random.integers(80, size=ROWS)}
    columns |= {"label": random.normal(size=ROWS), "weight": random.uniform(0.2, 3, ROWS)}
    return pd.DataFrame(columns | {"fold": random.integers(4, size=ROWS)})


def matrix_of(frame):
    return frame[["shop", "item"]].to_numpy(np.float32)


def codes_of(frame):
    codes = Codes.fit(matrix_of(frame), places=[0, 1], crossed=[0, 1])
    return codes, codes.slots(matrix_of(frame))


def sums_of(frame):
    return FoldSums(*codes_of(frame), frame[["label"]].to_numpy(), frame["weight"].to_numpy(), frame["fold"].to_numpy())


def alike(rows, row, columns):
    return rows[(rows[columns] == row[columns]).all(axis=1)]


def smoothed_mean(visible, row, columns):
    overall = np.average(visible["label"], weights=visible["weight"])
    same = alike(visible, row, columns)
    return (same["label"] @ same["weight"] + SMOOTHING * overall) / (same["weight"].sum() + SMOOTHING)


def test_a_mean_is_of_the_folds_that_are_neither_the_rows_own_nor_held_out(frame):
    means = sums_of(frame).while_holding_out(2, [0, 1, 2], ALL_ROWS)
    for place, row in frame.head(30).iterrows():
        visible = frame[~frame["fold"].isin([2, row["fold"]])]
        expected = [smoothed_mean(visible, row, columns) for columns in COLUMNS_OF_CODES]
        assert means[place] == pytest.approx(expected, abs=1e-6)


def test_the_held_out_labels_change_no_mean(frame):
    changed = frame.assign(label=frame["label"].where(frame["fold"] != 1, 1000))
    before = sums_of(frame).while_holding_out(1, [0, 1, 2], ALL_ROWS)
    np.testing.assert_allclose(sums_of(changed).while_holding_out(1, [0, 1, 2], ALL_ROWS), before, atol=1e-6)


def test_a_count_is_of_the_other_rows(frame):
    codes, slots = codes_of(frame)
    counts = Counts.fit(codes, slots).of_other_rows(slots, folds=None)
    for place, row in frame.head(30).iterrows():
        shop, item, both = (np.log(len(alike(frame, row, columns))) for columns in COLUMNS_OF_CODES)
        assert counts[place] == pytest.approx([shop, item, both, both - shop, both - item], abs=1e-6)


def test_with_keys_a_value_that_only_its_own_fold_has_counts_as_new(frame):
    by_item = frame.assign(fold=frame["item"] % 4)
    codes, slots = codes_of(by_item)
    counts = Counts.fit(codes, slots).of_other_rows(slots, by_item["fold"].to_numpy())
    assert (counts[:, 1] == 0).all()
    assert np.expm1(counts[:, 0]).mean() == pytest.approx(ROWS / 9, rel=0.05)


@pytest.fixture(scope="module")
def derived(frame):
    codes, slots = codes_of(frame)
    combinations = Combinations.fit(matrix_of(frame), frame[["label"]].to_numpy(), numbers=[0, 1])
    stored = DerivedColumns(combinations, codes, Counts.fit(codes, slots), sums_of(frame).of_all_rows()).to_bytes()
    return DerivedColumns.from_bytes(stored)


def test_an_export_has_the_statistics_of_all_rows_and_of_none_for_a_new_value(frame, derived):
    rows = pd.DataFrame({"shop": [3, 3, 77], "item": [frame["item"][0], 5000, -1]})
    (wanted,) = derived.expressions(expr.feed("matrix"), [{COUNTS: [0, 1, 2], MEANS: [0, 1, 2]}])
    served = arrow.run_in_slices(wanted, matrix_of(rows))
    for place, row in rows.iterrows():
        counts = [np.log1p(len(alike(frame, row, columns))) for columns in COLUMNS_OF_CODES]
        means = [smoothed_mean(frame, row, columns) for columns in COLUMNS_OF_CODES]
        assert served[place] == pytest.approx(counts + means, abs=1e-6)


def test_onnx_gives_the_same_bits(frame, derived):
    selection = {COMBINATIONS: [0, 1], COUNTS: range(5), MEANS: range(3)}
    (wanted,) = derived.expressions(expr.feed("matrix"), [selection])
    builder = Builder()
    (name,) = builder.build([wanted])
    inputs = [helper.make_tensor_value_info("matrix", TensorProto.FLOAT, [None, 2])]
    outputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None)]
    model = model_of(helper.make_graph(builder.nodes, "columns", inputs, outputs, builder.initializers))
    values = np.vstack([matrix_of(frame), np.float32([[3e38, -3e38], [0.5, -0.0]])])

    (served,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"matrix": values})
    np.testing.assert_array_equal(served, arrow.run_in_slices(wanted, values))
    np.testing.assert_array_equal(served[:, :2], derived.combinations.apply(values)[:, :2])


def test_the_first_combination_is_the_ratio_that_decides_the_label():
    values = np.random.default_rng(0).lognormal(size=(3000, 8)).astype(np.float32) * np.float32(10) ** np.arange(8)
    ratio = np.log(values[:, 2] / values[:, 5] * 1000)
    combinations = Combinations.fit(values, np.abs(ratio)[:, None], numbers=list(range(8)))
    assert abs(np.corrcoef(combinations.apply(values)[:, 0], ratio)[0, 1]) > 0.99


def test_a_number_is_a_code_only_if_it_has_many_values_that_repeat():
    random = np.random.default_rng(0)
    columns = [random.normal(size=2000), random.integers(100, size=2000) / 7, random.integers(12, size=2000)]
    values = np.column_stack(columns).astype(np.float32)
    sample = design.Sample.of(values, random.normal(size=(2000, 1)), categorical=())
    assert design.codes_of(sample, values).places.tolist() == [1]


def test_numbers_are_crossed_once_each_if_their_values_tell_what_their_order_does_not():
    random = np.random.default_rng(0)
    shop, item, age, noise = random.integers(300, size=(4, 6000))
    label = random.normal(size=300)[shop] + random.normal(size=300)[item] + age / 100 + random.normal(size=6000)
    values = np.column_stack([shop, np.sqrt(shop), item, age, noise]).astype(np.float32)
    codes = design.codes_of(design.Sample.of(values, label[:, None], categorical=()), values)
    assert codes.crossed == {0, 2}
    assert sorted(codes.places.tolist()) == [0, 1, 2, 3, 4]
