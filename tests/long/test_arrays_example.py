"""The example that trains from NetCDF: its tensors survive shards, training, both exports and predict."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import xarray
from support import serving

import shardline
from shardline.shards import Shards

EXAMPLES = Path(__file__).parents[2] / "pipelines"


def test_tensors_from_netcdf_reach_both_exports(tmp_path):
    runpy.run_path(str(EXAMPLES / "soundings_data.py"))["make"](tmp_path / "data", months=4)
    settings = {
        "source.uri": str(tmp_path / "data"),
        "split": {"time": "time", "validation": "2025-03-01", "test": "2025-04-01"},
        "shards.format": "netcdf",
        "train": {"epochs": 3, "hidden": [16], "learning_rate": 0.02},
    }
    run = shardline.run(EXAMPLES / "soundings.yaml", root=tmp_path / "root", set=settings, until="export")
    batch = next(Shards(run.steps["transform"].uri).batches("train", 5))
    assert (batch["temperature"].shape, batch["wind"].shape) == ((5, 12), (5, 12, 2))

    april = xarray.load_dataset(tmp_path / "data/2025-04.nc")
    april.drop_vars("storm").to_netcdf(tmp_path / "unlabelled.nc")
    shardline.predict(run.model, tmp_path / "unlabelled.nc", tmp_path / "scores.parquet")
    scores = np.array(pq.read_table(tmp_path / "scores.parquet")["probabilities"].to_pylist())
    assert (scores.argmax(axis=1) == april["storm"].values).mean() > 0.8

    inputs = {name: april[name].values[:20].tolist() for name in ("temperature", "humidity", "wind", "station")}
    assert np.isnan(inputs["humidity"]).any()
    (tmp_path / "request.json").write_text(json.dumps({"inputs": inputs}))
    for format in ("savedmodel", "onnx"):
        served = subprocess.check_output(
            [sys.executable, serving.__file__, run.model, format, tmp_path / "request.json"]
        )
        np.testing.assert_allclose(json.loads(served)["probabilities"], scores[:20], atol=1e-4)
