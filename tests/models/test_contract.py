"""Every built-in family on every kind of label, and every built-in format, under the suites that anyone can use."""

import json
from pathlib import Path

import onnx
import pytest
from support import jvm, models

from shardline.export.base import EXPORT_FORMATS
from shardline.models.base import FAMILIES
from shardline.store.details import TrainDetails
from shardline.testing.exports import ExportFormatContract
from shardline.testing.models import ModelFamilyContract, export_and_score

MLP = {"hidden": [16], **models.SMALL_NETWORK}
TABM = {"members": 3, "bins": 4, **MLP}
TORCH = {"framework": "torch"}
TREES = {"model": "gbdt", "options": {"num_iterations": 80, "learning_rate": 0.2}}
FOREST = {"model": "sklearn.ensemble.RandomForestClassifier", "options": {"n_estimators": 20}}


def slow_but(*quick_tasks):
    return [task if task in quick_tasks else pytest.param(task, marks=pytest.mark.slow) for task in models.LABELS]


class InTheChild:
    @pytest.fixture(scope="class")
    @classmethod
    def call(cls, child):
        return child

    @pytest.fixture(scope="class")
    @classmethod
    def folder(cls, shared):
        return shared


class BuiltInFamily(InTheChild, ModelFamilyContract):
    native = "keras.Model"

    def test_its_onnx_has_standard_operators_only(self, call, trial):
        folder, _ = call(export_and_score, trial.pipeline)
        assert {node.domain for node in onnx.load(f"{folder}/model.onnx").graph.node} <= {"", "ai.onnx.ml"}

    def test_it_loads_back_in_its_own_library(self, call, trial):
        assert self.native in call(models.native_classes, trial.train.uri)

    def test_its_history_names_the_best_epoch(self, trial):
        history = json.loads(Path(trial.train.uri, "history.json").read_text())
        assert history["epochs"][history["best_epoch"] - 1]["validation_loss"] == history["best_loss"]
        losses = trial.train.manifest.details_as(TrainDetails).candidates
        assert list(losses.values()) == [pytest.approx(history["best_loss"], 1e-4)]


class TestLinearInKeras(BuiltInFamily):
    family = FAMILIES["linear"]
    train = models.SMALL_NETWORK
    tasks = slow_but()


class TestMlpInKeras(BuiltInFamily):
    family = FAMILIES["mlp"]
    train = MLP
    tasks = slow_but("binary")


class TestTabMInKeras(BuiltInFamily):
    family = FAMILIES["tabm"]
    train = TABM
    tasks = slow_but()


class TestLinearInTorch(BuiltInFamily):
    family = FAMILIES["linear"]
    train = models.SMALL_NETWORK | TORCH
    native = "torch.Module"
    tasks = slow_but()


class TestMlpInTorch(TestLinearInTorch):
    family = FAMILIES["mlp"]
    train = MLP | TORCH


class TestTabMInTorch(TestLinearInTorch):
    family = FAMILIES["tabm"]
    train = TABM | TORCH
    tasks = slow_but("regression")


class TestCustom(BuiltInFamily):
    family = FAMILIES["custom"]
    train = {"model": f"{Path(models.__file__).with_name('nested_layers.py')}:build", **models.SMALL_NETWORK}
    tasks = [pytest.param("binary", marks=pytest.mark.slow)]


class TestGbdt(BuiltInFamily):
    family = FAMILIES["gbdt"]
    train = TREES
    native = "lightgbm.Booster"


class TestEnsemble(InTheChild, ModelFamilyContract):
    family = FAMILIES["ensemble"]
    train = {"trials": 3, "folds": 3}
    tasks = slow_but()

    test_its_onnx_has_standard_operators_only = BuiltInFamily.test_its_onnx_has_standard_operators_only


class TestEstimator(BuiltInFamily):
    family = FAMILIES["estimator"]
    native = "sklearn.BaseEstimator"

    @classmethod
    def train_section(cls, task):
        return FOREST | {"model": "sklearn.ensemble.RandomForestRegressor"} if task == "regression" else FOREST


class FormatOfTrees(InTheChild, ExportFormatContract):
    """The families' tests write each format for every task."""

    train = TREES
    tasks = ["binary"]


class FormatOfKeras(FormatOfTrees):
    train = MLP
    tasks = [pytest.param("binary", marks=pytest.mark.slow)]


class FormatOfTorch(FormatOfKeras):
    train = {"model": "linear", **models.SMALL_NETWORK, **TORCH}


class TestOnnx(FormatOfTrees):
    format = EXPORT_FORMATS["onnx"]


class TestSavedModel(FormatOfTrees):
    format = EXPORT_FORMATS["savedmodel"]


class TestLightGbm(FormatOfTrees):
    format = EXPORT_FORMATS["lightgbm"]


class TestJoblib(FormatOfTrees):
    format = EXPORT_FORMATS["joblib"]
    train = FOREST


class TestKeras(FormatOfKeras):
    format = EXPORT_FORMATS["keras"]


class TestH5(FormatOfKeras):
    format = EXPORT_FORMATS["h5"]


class TestLiteRt(FormatOfKeras):
    format = EXPORT_FORMATS["tflite"]


class TestSafetensors(FormatOfKeras):
    format = EXPORT_FORMATS["safetensors"]


class TestPt(FormatOfTorch):
    format = EXPORT_FORMATS["pt"]


class TestPt2(FormatOfTorch):
    format = EXPORT_FORMATS["pt2"]


class TestPmml(ExportFormatContract):
    format = EXPORT_FORMATS["pmml"]
    train = TREES
    tasks = ["binary"]

    @pytest.fixture(autouse=True)
    def reader(self, monkeypatch):
        """The shared child would not see this variable, so these tests run without it."""
        monkeypatch.setenv("CLASSPATH", jvm.classpath(self.format.name))


class TestMleap(TestPmml):
    format = EXPORT_FORMATS["mleap"]


class TestCoreMl(FormatOfKeras):
    format = EXPORT_FORMATS["coreml"]


class TestGguf(FormatOfKeras):
    format = EXPORT_FORMATS["gguf"]


class TestTensorRtOnnx(FormatOfKeras):
    format = EXPORT_FORMATS["tensorrt_onnx"]
    train = TestCustom.train


class TestDlpk(FormatOfTrees):
    format = EXPORT_FORMATS["dlpk"]
    excluded = ("carrier", "marks")


def test_no_model_or_format_is_left_out():
    suites = [suite for name, suite in globals().items() if name.startswith("Test")]
    of_families = [suite for suite in suites if issubclass(suite, ModelFamilyContract)]
    assert {suite.family.name for suite in of_families} == set(FAMILIES)
    assert {suite.format.name for suite in suites if suite not in of_families} == set(EXPORT_FORMATS)
    given = [models.formats(**suite.train_section("binary")) for suite in of_families]
    assert set().union(*given) == set(EXPORT_FORMATS)
