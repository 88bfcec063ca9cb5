"""Families and formats from another package, and each check of their suites on one that is wrong."""

import inspect
import json
import os
from pathlib import Path

import numpy as np
import pytest
from support import models
from support import outside_models as outside

import shardline
from shardline import GateError, InputError, registry
from shardline.models.fit import read_recipe
from shardline.spec.pipeline import Pipeline
from shardline.store.artifact import Artifact
from shardline.testing.exports import ExportFormatContract
from shardline.testing.models import ModelFamilyContract, train_and_load

MINIMAL = {"name": "m", "source": "unread.csv", "label": "y"}
TREES = {"model": "gbdt", "options": {"num_iterations": 5}}


def forget_plugins():
    for function in vars(registry).values():
        if hasattr(function, "cache_clear"):
            function.cache_clear()


@pytest.fixture(scope="module", autouse=True)
def installed(tmp_path_factory):
    """As the package `outside`, for this process and those that it starts."""
    metadata = tmp_path_factory.mktemp("site") / "outside.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: outside\nVersion: 1\n")
    lines = []
    for group, plugins in {"models": outside.FAMILIES, "export_formats": outside.FORMATS}.items():
        lines.append(f"[shardline.{group}]")
        lines += [f"{plugin.name} = {outside.__name__}:{plugin.__name__}" for plugin in plugins]
    (metadata / "entry_points.txt").write_text("\n".join(lines))
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(metadata.parent)
        patch.setenv("PYTHONPATH", f"{metadata.parent}{os.pathsep}{Path(outside.__file__).parents[1]}")
        forget_plugins()
        yield
    forget_plugins()


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("outside")


class TestAFamilyThatHoldsOthers(ModelFamilyContract):
    family = outside.Mean
    train = {"options": {"num_iterations": 40, "learning_rate": 0.2}}
    tasks = ["regression"]

    @pytest.fixture(scope="class")
    @classmethod
    def folder(cls, root):
        return root


class TestAFormatOfABuiltInFamily(ExportFormatContract):
    format = outside.TreesAsJson
    train = TREES
    tasks = ["regression"]

    @pytest.fixture(scope="class")
    @classmethod
    def folder(cls, root):
        return root


def test_a_family_gets_the_formats_of_what_it_offers():
    assert shardline.load(MINIMAL | {"train": {"model": "plane"}}).export == ("savedmodel", "onnx")
    assert shardline.load(MINIMAL | {"train": {"model": "mean"}}).export == ("onnx",)
    with pytest.raises(InputError, match="mean gives .*onnx.*; trees_as_json comes from gbdt"):
        shardline.load(MINIMAL | {"train": {"model": "mean"}, "export": "trees_as_json"})


@pytest.mark.parametrize(
    ("train", "message"),
    [
        ({"model": "offers_nothing"}, "export: offers_nothing gives no format; onnx comes from"),
        ({"model": "plane", "shrink": "much"}, "train.shrink: must be a valid number"),
        ({"model": "plane", "workers": 2}, "train.workers: is for networks; plane trains on the CPUs"),
        ({"model": "plane", "warm_start": True}, "plane is always fitted anew"),
        ({"model": "auto", "candidates": ["plain"]}, "unknown value 'plain'; did you mean 'plane'"),
        ({"model": "auto", "candidates": ["custom"]}, "unknown value 'custom'"),
        ({"model": "estimator"}, "unknown model 'estimator'"),
    ],
)
def test_what_cannot_work_is_refused_when_the_file_is_loaded(train, message):
    with pytest.raises(InputError, match=message):
        shardline.load(MINIMAL | {"train": train})


def test_the_json_schema_lists_them_and_their_keys():
    schema = Pipeline.model_json_schema()
    train = schema["$defs"]["TrainSettings"]["properties"]
    assert {"plane", "gbdt"} <= set(train["model"]["examples"]) & set(train["candidates"]["items"]["enum"])
    assert train["shrink"]["default"] == 1
    assert "trees_as_json" in schema["properties"]["export"]["items"]["enum"]


def test_auto_tries_an_outside_family_and_its_recipe_holds_all_its_keys_and_no_others(root):
    train = TREES | {"model": "auto", "candidates": ["plane", "gbdt"], "hidden": [3]}
    step = shardline.run(models.pipeline(root, "regression", train=train), until="train").steps["train"]
    assert step.manifest.summary.startswith("plane, ")
    stored = json.loads(Path(step.uri, "network/recipe.json").read_text())["settings"]
    assert stored["shrink"] == 1
    assert "hidden" not in stored
    assert read_recipe(Artifact.open(step.uri)).settings.model == "plane"


def test_the_keys_of_one_family_get_a_notice_from_another(root):
    step = shardline.run(models.pipeline(root, "regression", train=TREES | {"shrink": 2}), until="train").steps["train"]
    assert "gbdt does not use `train.shrink`" in step.manifest.notices[0]


class ImportsNumPy:
    __module__ = np.__name__


WRONG_FAMILIES = {
    "test_it_is_installed_under_its_name": outside.NotInstalled,
    "test_it_loads_without_a_data_library": ImportsNumPy,
    "test_its_keys_are_its_own_and_documented": outside.TakesASharedKey,
    "test_its_models_have_what_it_offers": outside.OffersTooMuch,
    "test_it_predicts_a_value_or_probabilities_for_each_row": outside.Plane,
    "test_it_learns": outside.LearnsNothing,
    "test_it_reports_the_validation_loss_of_the_stored_model": outside.Boasts,
    "test_each_of_its_formats_matches_the_trainer": outside.HasAnotherGraph,
}
WRONG_FORMATS = {
    "test_it_is_installed_under_its_name": outside.UninstalledFormat,
    "test_it_loads_without_a_data_library": ImportsNumPy,
    "test_it_needs_an_interface_of_trained_models": outside.NeedsAName,
    "test_its_path_is_a_name_that_nothing_else_has": outside.TakesAPath,
    "test_loaded_again_it_matches_the_trainer": outside.LosesATree,
    "test_it_writes_at_its_path_and_nowhere_else": outside.Litters,
}


def checks_of(contract):
    return [name for name in vars(contract) if name.startswith("test_")]


def assert_fails(suite, name, folder, task):
    check = getattr(suite, name)
    needed = inspect.signature(check).parameters
    fixtures = {"call": lambda function, *args: function(*args), "folder": folder, "task": task}
    if "trial" in needed:
        fixtures["trial"] = train_and_load(suite.pipeline(folder, task))
    with pytest.raises((AssertionError, GateError)):
        check(**{fixture: fixtures[fixture] for fixture in needed})


@pytest.mark.parametrize("check", checks_of(ModelFamilyContract))
def test_each_check_of_a_family_fails_on_a_wrong_one(root, check):

    class Suite(ModelFamilyContract):
        family = WRONG_FAMILIES[check]

    # A plane's scores for classes are no probabilities.
    assert_fails(Suite(), check, root, "binary" if Suite.family is outside.Plane else "regression")


@pytest.mark.parametrize("check", checks_of(ExportFormatContract))
def test_each_check_of_a_format_fails_on_a_wrong_one(root, check):
    class Suite(ExportFormatContract):
        format = WRONG_FORMATS[check]
        train = TREES

    assert_fails(Suite(), check, root, "regression")


def test_scores_of_another_shape_are_refused_and_not_broadcast(root):
    with pytest.raises(GateError, match=r"gives_a_vector export gives scores of the shape \(\d+,\), and the trainer"):
        shardline.run(models.pipeline(root, "regression", train=TREES, export="gives_a_vector"), until="export")
