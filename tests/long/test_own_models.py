"""Users' models, and PyTorch, from the pipeline file to the export."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import cli, data
from support.training import pipeline, train, write_shards

import shardline
from shardline import InputError
from shardline.models import custom, user_function
from shardline.shards import Shards
from shardline.spec.train import TrainSettings
from shardline.training import ModelSpec
from shardline.training.recipe import Recipe

EXAMPLES = Path(__file__).parents[2] / "pipelines"


@pytest.mark.parametrize(
    ("framework", "module", "formats"),
    [("tensorflow", "wide_deep", {"savedmodel", "onnx"}), ("torch", "residual", {"onnx"})],
)
def test_an_example_model_trains_and_exports_with_no_file_left_to_import(tmp_path, framework, module, formats):
    shutil.copytree(EXAMPLES / "models", tmp_path / "models")
    settings = {"framework": framework, "model": f"models.{module}:build", "options": {"width": 16}, "epochs": 4}
    portable = shardline.load(data.churn_pipeline(tmp_path, train=settings)).portable()
    shutil.rmtree(tmp_path / "models")
    run = shardline.run(json.loads(portable))
    assert run.metrics["auc"] > 0.9
    assert run.steps["export"].manifest.details["parity"]["largest_difference"].keys() == formats


def test_the_torch_mlp_exports_a_regression(tmp_path):
    settings = {"framework": "torch", "epochs": 4, "hidden": [16], "learning_rate": 0.02}
    file = data.churn_pipeline(tmp_path, label="spend", features={"exclude": ["tier", "churned"]}, train=settings)
    run = shardline.run(file)
    assert run.metrics["r2"] > 0.8
    assert cli.served(run.model, "onnx", f"{run.model}/sample_request.json")["value"] == pytest.approx([5000] * 2, 0.1)


def test_a_change_to_the_module_trains_again_and_its_errors_name_the_line(tmp_path):
    module, shards = tmp_path / "mine.py", write_shards(tmp_path, [50])
    text = (
        "import torch\n"
        "class Mine(torch.nn.Linear):\n"
        "    def forward(self, features):\n"
        "        return super().forward(features[{!r}][:, None])\n"
        "def build(spec):\n"
        "    return Mine(1, spec.outputs)\n"
    )
    module.write_text(text.format("unit_price"))
    assert train(shards, tmp_path, framework="torch", model=f"{module}:build").history["parameters"] == 4
    module.write_text(text.format("price"))
    with pytest.raises(InputError, match=r"train.model: .*mine.py, line 4: KeyError: 'price'"):
        train(shards, tmp_path, framework="torch", model=f"{module}:build")


def test_a_missing_module_is_told_when_the_file_is_loaded(tmp_path):
    with pytest.raises(InputError, match=r"train.model: cannot read .*absent.py"):
        shardline.load(pipeline(tmp_path, model="absent:build"))


@pytest.fixture
def spec(tmp_path):
    return ModelSpec.of(Shards(write_shards(tmp_path, [50])))


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def make(spec): pass", "mine.py has no function 'build'"),
        ("def build(): pass", "it is called with a ModelSpec"),
        ("def build(spec): return 3", "returned a int; with `framework: tensorflow` it must return a keras.Model"),
    ],
)
def test_a_wrong_function_is_explained(spec, code, message):
    with pytest.raises(InputError, match=message):
        user_function.call(Recipe(settings=TrainSettings(model="mine:build"), code=code), spec, dict)


@pytest.mark.parametrize(
    ("scores", "message"),
    [(np.zeros((7, 3)), r"the shape \(7, 3\), not \(7, 2\)"), (np.full((7, 2), 0.5), "remove its softmax")],
)
def test_a_wrong_output_is_explained(spec, scores, message):
    with pytest.raises(InputError, match=message):
        custom.check_outputs(Recipe(settings=TrainSettings(model="mine:build")), spec, lambda rows: scores)
