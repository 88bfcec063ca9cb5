"""A version, as `mlflow.pyfunc` loads it, beside `predict`."""

import json
import shutil
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
from support import trips
from support.data import FAST, customers, write_csv

import shardline
from shardline.store.repository import Version
from shardline.tracking import packaging

SAMPLES = sorted((Path(__file__).parents[1] / "compatibility/samples").iterdir())
# What releases have written into users' registries, the newest last. Add to it, and never change or remove one.
FLAVORS = [
    {
        "loader_module": "shardline.tracking.pyfunc",
        "data": "data/model",
        "config": {"format_version": 1, "joins": {}, "params": {}},
    },
]
# One for each type of output column. tests/scoring/test_request_models.py compares the scorer on every task.
LABELS = {
    "binary": {"column": "churned"},
    "quantile": {"column": "spend", "quantiles": [0.1, 0.9]},
    "multilabel": {"column": "topics"},
}


def shoppers(rows, seed):
    frame = customers(rows, seed).to_pandas()
    frame["age"] = frame["age"].astype("Int64")
    frame["plan"] = frame["plan"].astype("category")
    frame["seen"] = frame["joined"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo").where(frame["region"] > 1)
    frame["member"] = (frame["spend"] > 5000).astype("boolean").where(frame["region"] < 5)
    frame["stay"] = pd.to_timedelta(frame["spend"].round() - 4800, unit="h")
    frame["basket"] = [np.array([spend, 1], np.float32) for spend in frame["spend"]]
    frame["topics"] = [[churned, tier] for churned, tier in zip(frame["churned"], frame["tier"], strict=True)]
    return frame


def published(folder, **settings):
    """A version's URI, and the folder of its MLflow model."""
    pipeline = {"name": "shop", "publish": str(folder / "models"), "gates": {"enforce": False}, **FAST, **settings}
    uri = shardline.run(pipeline, root=folder / "root").published
    packaging.save(Version.open(uri), folder / "mlflow")
    return uri, str(folder / "mlflow")


def trained_for(task, folder):
    shoppers(600, seed=0).to_parquet(folder / "rows.parquet")
    label = LABELS[task] | {"task": task}
    unused = {"customer_id", "churned", "tier", "spend", "topics"} - {label["column"]}
    source = {"uri": str(folder / "rows.parquet"), "derive": {"decade": "age // 10", "month": "month(joined)"}}
    return published(folder, source=source, label=label, features={"exclude": sorted(unused)})


def predicted(model, batch, **arguments):
    return pd.read_parquet(shardline.predict(model, batch, batch.with_name("expected.parquet"), **arguments).uri)


@pytest.mark.parametrize(
    "task", [task if task == "binary" else pytest.param(task, marks=pytest.mark.slow) for task in LABELS]
)
def test_it_equals_predict_however_pandas_holds_the_rows(task, tmp_path):
    uri, folder = trained_for(task, tmp_path)
    batch = shoppers(200, seed=1)
    assert batch["age"].hasnans
    batch.to_parquet(tmp_path / "batch.parquet")
    expected = predicted(uri, tmp_path / "batch.parquet")

    model = mlflow.pyfunc.load_model(folder)
    pd.testing.assert_frame_equal(model.predict(batch), expected, check_exact=True)
    plain = batch.astype({"age": float, "plan": object, "joined": str}).set_index(batch.index + 7)
    pd.testing.assert_frame_equal(model.predict(plain), expected.set_index(plain.index), check_exact=True)
    assert model.metadata.get_output_schema().input_names() == list(expected)
    assert len(model.predict(model.input_example)) == 1
    assert model.predict(batch[:0]).shape == (0, expected.shape[1])
    with pytest.raises(mlflow.MlflowException, match="row 0, column 'age'"):
        model.predict(batch.assign(age="old"))
    with pytest.warns(UserWarning, match="most values of 'plan' are categories that the model does not know"):
        model.predict(batch.assign(plan="new"))


@pytest.fixture(scope="module")
def joined(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trips")
    for name, table in {"trips": trips.TRIPS, "cars": trips.CARS, "weather": trips.WEATHER}.items():
        write_csv(table, folder / f"{name}.csv")
    write_csv(trips.days(trips.TRIPS, 35, 38), folder / "batch.csv")
    joins = trips.joins(folder)
    del joins["unused"]
    uri, model = published(
        folder,
        params=trips.TRAINING,
        source={"uri": str(folder / "trips.csv"), **trips.SOURCE},
        label="y",
        joins=joins,
        features={"exclude": [name for name in trips.FEATURES["exclude"] if name != "unused_size"]},
    )
    expected = predicted(uri, folder / "batch.csv", set={"where": None})
    shutil.rmtree(folder / "root")
    return folder, model, expected


@pytest.mark.filterwarnings("error:the join")
def test_it_fills_in_joins_from_tables_that_may_have_moved(joined):
    folder, model, expected = joined
    batch = pd.read_csv(folder / "batch.csv", dtype={"car": str})
    loaded = mlflow.pyfunc.load_model(model)
    pd.testing.assert_frame_equal(loaded.predict(batch), expected, check_exact=True)
    assert not loaded.predict(batch.assign(car_seats=2)).equals(expected)
    with pytest.warns(UserWarning, match="has no match for most rows") as caught:
        loaded.predict(batch.assign(car="unlisted"))
    assert "the join car " in str(caught[0].message)

    other_cars = pd.read_csv(folder / "cars.csv", dtype={"plate": str}).assign(seats=2)
    other_cars.to_parquet(folder / "other.parquet")
    config = {"joins": {"car": {"source": str(folder / "other.parquet")}}}
    with_other_cars = mlflow.pyfunc.load_model(model, model_config=config).predict(batch)
    is_listed = batch["car"].isin(other_cars["plate"])
    pd.testing.assert_frame_equal(with_other_cars[is_listed], loaded.predict(batch.assign(car_seats=2))[is_listed])


def assert_predicts_as_its_release_did(folder, sample):
    found = mlflow.pyfunc.load_model(str(folder)).predict(pd.read_csv(sample / "rows.csv"))
    expected = pd.read_json(sample / "predictions-2.jsonl", lines=True)
    np.testing.assert_allclose(found["probabilities"].tolist(), expected["probabilities"].tolist(), atol=1e-5)


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
def test_an_earlier_releases_version_can_be_registered(sample, tmp_path):
    [version] = sample.glob("models/*/2")
    packaging.save(Version.open(str(version)), tmp_path / "mlflow")
    assert_predicts_as_its_release_did(tmp_path / "mlflow", sample)
    flavor = mlflow.models.Model.load(tmp_path / "mlflow").flavors["python_function"]
    assert flavor.items() >= FLAVORS[-1].items()


@pytest.mark.parametrize("flavor", FLAVORS)
def test_a_model_that_is_in_a_registry_goes_on_loading(flavor, tmp_path):
    [version] = SAMPLES[-1].glob("models/*/2")
    shutil.copytree(version, tmp_path / "data/model")
    (tmp_path / "MLmodel").write_text(json.dumps({"flavors": {"python_function": flavor}}))
    assert_predicts_as_its_release_did(tmp_path, SAMPLES[-1])
    with pytest.raises(shardline.InputError, match="format version 99"):
        mlflow.pyfunc.load_model(str(tmp_path), model_config={"format_version": 99})
