"""`predict` with no `out`, beside the file that it writes for the same rows."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import shardline


@pytest.fixture(scope="module")
def batch(houses):
    return houses.drop(columns="price").head(40)


@pytest.fixture(scope="module")
def batch_file(batch, tmp_path_factory):
    path = tmp_path_factory.mktemp("batch") / "batch.parquet"
    plans = pa.FixedShapeTensorArray.from_numpy_ndarray(np.stack(batch["plan"]))
    pq.write_table(pa.table({"area": batch["area"], "town": batch["town"], "plan": plans}), path)
    return path


@pytest.fixture(scope="module")
def expected(trained, batch_file):
    delivered = shardline.predict(trained.model, batch_file, batch_file.with_name("out.parquet"))
    values = pq.read_table(delivered.uri)["value"].to_numpy()
    assert len(set(values)) > 10
    return values


def test_pandas_keeps_its_order_and_its_index(trained, batch, expected):
    index = pd.MultiIndex.from_arrays([[1, 0] * 20, ["same"] * 40], names=["shop", None])
    result = shardline.predict(trained, batch[::-1].set_axis(index))
    pd.testing.assert_frame_equal(result, pd.DataFrame({"value": expected[::-1]}, index))


def test_each_library_gets_its_own(trained, batch_file, expected):
    table = pq.read_table(batch_file)
    lazy = pl.from_arrow(table).lazy()
    for source, kind in ((lazy, pl.DataFrame), (table.to_reader(), pa.Table), (batch_file, pa.Table)):
        result = shardline.predict(trained, source)
        assert type(result) is kind
        np.testing.assert_array_equal(result["value"].to_numpy(), expected)


def test_rows_with_no_prediction_keep_their_places(trained, batch, expected):
    frame = batch.astype({"area": object}).assign(value=range(2**60, 2**60 + 40))
    frame.loc[[0, 17], "area"] = 0.0
    frame.loc[5, "area"] = "large"
    settings = {"max_bad_rows": 1, "select": ["area", "town", "plan", "value"]}
    with pytest.warns(UserWarning, match="row|column") as caught:
        result = shardline.predict(trained, frame, keep=["value", "<b>side"], set=settings)

    unscored = np.isin(np.arange(40), [0, 5, 17])
    np.testing.assert_array_equal(result["value"], np.where(unscored, np.nan, expected))
    np.testing.assert_allclose(result["<b>side"], np.where(unscored, np.nan, np.sqrt(batch["area"])))
    assert result["source_value"].tolist() == frame["value"].tolist()
    said = "\n".join(str(warning.message) for warning in caught)
    assert "left out 2 of 40 rows" in said
    assert "the frame, row 6: column 'area' has 'large'" in said


def test_kept_columns_come_back_as_they_were_given(trained, batch):
    own = {
        "town": batch["town"].astype(pd.CategoricalDtype(list("zcba"), ordered=True)),
        "floors": pd.array(range(40), "Int8"),
        "sold": pd.period_range("2026-01", periods=40, freq="M"),
        "rooms": [(1, 2)] * 40,
    }
    frame = batch.assign(**own).set_axis(pd.CategoricalIndex(list("xy") * 20, name="agent"))
    result = shardline.predict(trained, frame, keep=["agent", *own])
    pd.testing.assert_frame_equal(result[list(own)], frame[list(own)])
    pd.testing.assert_extension_array_equal(result["agent"].array, frame.index.array)


def test_a_kept_enum_of_polars_stays_one(trained, batch_file):
    frame = pl.from_arrow(pq.read_table(batch_file)).cast({"town": pl.Enum(list("zcba"))})
    assert shardline.predict(trained, frame, keep=["town"])["town"].equals(frame["town"], check_dtypes=True)


def test_no_rows_and_no_scored_rows(trained, batch):
    with pytest.warns(UserWarning, match="the frame has no rows"):
        assert shardline.predict(trained, batch[:0]).to_dict("list") == {"value": []}
    with pytest.warns(UserWarning, match="left out 3 of 3 rows"):
        assert shardline.predict(trained, batch[:3].assign(area=0.0))["value"].isna().tolist() == [True] * 3


def test_a_joins_table_as_a_frame(trained, batch, towns):
    result = shardline.predict(trained, batch, keep=["town_tax"], set={"joins.town.source": towns[::-1] + 0.25})
    assert result["town_tax"].tolist() == (towns["tax"][batch["town"]] + 0.25).tolist()


def test_a_frame_to_a_file(trained, batch, expected, tmp_path):
    with pytest.warns(UserWarning, match="left out 1 of 41 rows"):
        delivered = shardline.predict(trained, pd.concat([batch, batch[:1].assign(area=0.0)]), tmp_path / "out.parquet")
    np.testing.assert_array_equal(pq.read_table(delivered.uri)["value"], expected)


def test_errors_speak_of_the_frame(trained, batch):
    with pytest.raises(shardline.InputError, match=r"^the frame lacks a column that the model needs"):
        shardline.predict(trained, batch.drop(columns="area"))
    with pytest.raises(shardline.InputError, match=r"unknown column 'zzz'; choose from area, town, plan$"):
        shardline.predict(trained, batch, set={"types": {"zzz": "int"}})
    with pytest.raises(shardline.InputError, match="cannot reach this process's memory"):
        shardline.predict(trained, batch, beam={"runner": "DaskRunner"})


def test_what_is_delivered_speaks_of_the_frame(trained, batch, tmp_path):
    with pytest.warns(UserWarning, match="the frame has no rows"):
        delivered = shardline.predict(trained, batch[:0], tmp_path / "out.parquet")
    assert any(warning.startswith("the frame has no rows") for warning in delivered.warnings)
    assert set(delivered.warnings) <= set(delivered.notices)
