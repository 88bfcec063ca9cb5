"""The rows that an export stores to explain with."""

import numpy as np
import pyarrow as pa
import pytest

from shardline.scoring.categories import Categories
from shardline.scoring.made_up_rows import made_up_rows
from shardline.tensors.inputs import Input


def make_up(known={}, element="text", **sample):
    inputs = [
        Input(column=name, name=name, dtype="string" if values.dtype == object else "float64", element=element)
        for name, values in sample.items()
    ]
    return made_up_rows(sample, inputs, known)


def test_columns_that_go_together_still_do_and_each_keeps_its_mean():
    random = np.random.default_rng(0)
    months = random.uniform(0, 70, 3200)
    sample = {
        "months": months,
        "paid": months * random.uniform(18, 22, 3200),
        "plan": np.where(months > 50, "yearly", "monthly").astype(object),
    }
    rows = make_up({"plan": Categories(pa.array(["monthly", "yearly"]))}, **sample)
    assert np.corrcoef(rows["months"], rows["paid"])[0, 1] > 0.95
    assert rows["months"][rows["plan"] == "yearly"].min() > 40
    for name in ("months", "paid"):
        assert rows[name].mean() == pytest.approx(sample[name].mean())
        assert not set(rows[name]) & set(sample[name])


@pytest.mark.parametrize("count", [1, 4, 12])
def test_a_tiny_table_gives_away_no_number_and_no_text(count):
    salaries = np.random.default_rng(0).uniform(3e4, 9e4, count)
    names = np.array([f"name {number}" for number in range(count)], object)
    rows = make_up(salary=salaries, name=names)
    assert len(rows["salary"]) == len(rows["name"]) == 32
    assert not set(rows["salary"]) & set(salaries)
    assert not set(rows["name"]) & set(names)


def test_constant_missing_and_infinite_columns_stay_what_a_model_takes_them_for():
    rows = make_up(
        same=np.full(100, 0.1), zero=np.zeros(100), none=np.tile([np.nan, np.inf], 50), blank=np.full(100, "", object)
    )
    assert set(rows["same"]) == {0.1}
    assert set(rows["zero"]) == {0}
    assert np.isnan(rows["none"]).all()
    assert set(rows["blank"]) == {""}


def test_unlisted_numbers_that_are_read_as_categories_still_parse():
    codes = np.random.default_rng(0).integers(10**8, 10**9, 640).astype(str).astype(object)
    codes[:320] = "7"
    made_up = make_up({"code": Categories(pa.array(["7"]))}, element="int", code=codes)["code"]
    assert set(made_up) & set(codes) == {"7"}
    assert made_up.astype(int).mean() == pytest.approx(codes.astype(int).mean(), rel=0.05)
