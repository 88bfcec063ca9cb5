"""One log of clients that spell their rows differently, and models of every task over HTTP."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support.our_server import logged, our_server

import shardline
from shardline.serving.log_rows import MOST_EXTRA_COLUMNS

SMALL = {"train": {"model": "gbdt"}, "export": ["onnx"]}


def homes(count, seed):
    random = np.random.default_rng(seed)
    rows = pd.DataFrame({"rooms": random.integers(1, 9, count), "area": random.integers(20, 200, count)})
    return rows.assign(age=random.integers(0, 80, count))


def as_rows(frame):
    return json.loads(frame.to_json(orient="records"))


def as_tensors(frame):
    tensors = [
        {"name": name, "datatype": "FP64", "shape": [len(frame)], "data": frame[name].tolist()} for name in frame
    ]
    return {"inputs": tensors}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Of its inputs, one is derived from a column that it does not take, and one takes the place of its own source."""
    folder = tmp_path_factory.mktemp("homes")
    homes(2000, 0).eval("price = area / rooms - age / 3").to_csv(folder / "homes.csv", index=False)
    source = {"uri": str(folder / "homes.csv"), "derive": {"room_size": "area / rooms", "age": "age * 12 -- months"}}
    pipeline = {"name": "homes", "source": source, "label": "price", "features": {"exclude": ["area"]}}
    return shardline.run(pipeline | SMALL | {"publish": str(folder / "models")}, root=folder / "root").published


def test_tensors_other_names_and_derived_values_in_one_log_are_no_drift(model, tmp_path):
    rows = homes(300, 1)
    ready_made = rows.eval("room_size = area / rooms").drop(columns="area")
    with our_server(tmp_path, model, "--log", "log") as server:
        assert server.ask("/v2/models/homes/infer", as_tensors(ready_made.eval("age = age * 12"))).status == 200
        expected = server.predict(as_rows(rows)).json["predictions"]
        server.predict(as_rows(rows.rename(columns=str.upper)))
        server.predict(as_rows(ready_made))

    findings = shardline.monitor(model, tmp_path / "log", report=None)
    assert (findings.verdict, findings.rows, findings.concerns) == ("no drift", 1200, [])
    shardline.predict(model, tmp_path / "log", tmp_path / "again.parquet")
    assert pd.read_parquet(tmp_path / "again.parquet").to_dict("records") == expected * 4


def test_keys_beyond_the_limit_get_no_column_and_are_not_lost(model, tmp_path):
    (row,) = as_rows(homes(1, 1))
    wide = {f"key {number}": number for number in range(30_000)} | {"served_on": "Monday"}
    with our_server(tmp_path, model, "--log", "log") as server:
        server.predict([row | wide])
        server.predict([row | {"user": {"id": 7}, "tags": [{"a": 1}]}])
        server.predict([row | {"user": {"id": number}, "seen": {str(number): True}} for number in range(300)])

    first, second, *others = logged(tmp_path / "log")
    assert json.loads(first["served_other"]) == wide
    assert (second["user.id"], second["tags"]) == (7, '[{"a":1}]')
    assert (others[-1]["user.id"], others[-1]["served_other"]) == (299, '{"seen.299":true}')
    keys = {key for line in logged(tmp_path / "log") for key in line if not key.startswith("served_")}
    assert len(keys - row.keys()) == MOST_EXTRA_COLUMNS
    assert shardline.monitor(model, tmp_path / "log", report=None).rows == 302


X = np.random.default_rng(0).integers(0, 12, 400)
TASKS = {
    "quantile": (X * 1.5, {}),
    "multilabel": ([["low"] * int(x < 8) + ["high"] * int(x > 3) for x in X], {}),
    "ranking": (X // 4, {"group": "query"}),
}


@pytest.mark.slow
@pytest.mark.parametrize("task", TASKS)
def test_both_protocols_answer_as_predict_does_and_the_log_can_be_monitored(tmp_path, task):
    labels, settings = TASKS[task]
    table = pd.DataFrame({"x": X, "query": np.arange(len(X)) // 5, "y": labels})
    table.to_parquet(tmp_path / "rows.parquet")
    pipeline = {"name": "m", "source": str(tmp_path / "rows.parquet"), "features": {"exclude": ["query"]}}
    pipeline["label"] = {"column": "y", "task": task, **settings}
    model = shardline.run(pipeline | SMALL, root=tmp_path / "root", until="export").model
    expected = shardline.predict(model, pa.Table.from_pandas(table))

    with our_server(tmp_path, model, "--log", "log") as server:
        assert server.predict(as_rows(table)).json["predictions"] == expected.to_pylist()
        first_output, *_ = server.ask("/v2/models/m/infer", as_tensors(table[["x"]])).json["outputs"]
    numbers = [np.array(expected[name].to_pylist()) for name in expected.column_names if name != "label"]
    assert first_output["data"] == pytest.approx(np.column_stack(numbers).ravel())
    findings = shardline.monitor(model, tmp_path / "log", report=None)
    assert (findings.verdict, findings.rows, findings.performance.rows) == ("no drift", 800, 400)
