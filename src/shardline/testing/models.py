"""The contract that every model family must keep."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pytest

from shardline import api
from shardline.export import parity
from shardline.export.base import format_named
from shardline.export.loading import load_trained
from shardline.export.model import Model
from shardline.models.base import FAMILIES, ModelFamily, family_of, load_model
from shardline.models.fit import read_recipe
from shardline.shards.loading import Shards
from shardline.spec.descriptions import described_fields
from shardline.spec.export import formats_of
from shardline.spec.train import TrainSettings
from shardline.store.artifact import Artifact
from shardline.store.details import TrainDetails
from shardline.tasks.base import task_of
from shardline.tensors.backends.arrow import Array
from shardline.testing import parcels
from shardline.testing.imports import data_libraries_loaded_by
from shardline.training.model_spec import ModelSpec

__all__ = ["ModelFamilyContract"]


@dataclass(frozen=True)
class Trial:
    """What came of training a model, and loading it back from its artifact."""

    pipeline: dict[str, Any]
    train: Artifact
    classes: tuple[str, ...]
    predictions: Array
    """For `unseen_rows`."""
    validation_loss: float
    unmet_offers: list[str]


def unseen_rows() -> Any:
    return parcels.parcels(500, seed=1)


class ModelFamilyContract(parcels.OnParcels):
    """Subclass it under a name that pytest collects, and set `family`. The family's package must be installed.

    class TestRidge(ModelFamilyContract):
        family = Ridge
        train = {"alpha": 0.1}

    It trains on a thousand rows for each of `tasks`. For tests of your own, the fixture `trial` holds the result.
    """

    family: ClassVar[type[ModelFamily]]
    train: ClassVar[Mapping[str, Any]] = {}
    """Keys of the pipeline file's `train` section. `model` is by default the family's name."""
    least_quality: ClassVar[Mapping[str, float]] = {"binary": 0.88, "multiclass": 0.8, "regression": 0.9}
    """The accuracy, or R², to reach on unseen rows. None of these can be reached without all four columns."""

    @classmethod
    def train_section(cls, task: str) -> dict[str, Any]:
        """Override it where the settings depend on the task."""
        return {"model": cls.family.name, **cls.train}

    @classmethod
    def pipeline(cls, folder: Path, task: str) -> dict[str, Any]:
        """It exports the installed formats that the family gives, but for those that only other systems run."""
        section = cls.train_section(task)
        given = map(format_named, formats_of(TrainSettings(**section).family))
        names = [format.name for format in given if format.suits_scoring and not format.stand_in]
        return parcels.pipeline(folder, task, train=section, export=names)

    @pytest.fixture(scope="class")
    @classmethod
    def trial(cls, call: Callable[..., Any], folder: Path, task: str) -> Trial:
        return call(train_and_load, cls.pipeline(folder, task))

    def test_it_is_installed_under_its_name(self) -> None:
        name = self.family.name
        assert FAMILIES.get(name) is self.family, f"no entry point `{name}` of shardline.models names it"

    def test_it_loads_without_a_data_library(self) -> None:
        """A scheduler has none, and must be able to load a pipeline file that names the family."""
        loaded = data_libraries_loaded_by(self.family.__module__)
        assert not loaded, f"its module imports {', '.join(loaded)}; import that in the methods that need it"

    def test_its_keys_are_its_own_and_documented(self) -> None:
        for key, field in described_fields(self.family.Settings).items():
            assert key not in TrainSettings.model_fields, f"`{key}` is a key that all families share"
            assert field.description, f"`{key}` has no docstring"

    def test_its_models_have_what_it_offers(self, trial: Trial) -> None:
        assert not trial.unmet_offers, f"what `build` returns is no {' or '.join(trial.unmet_offers)}"

    def test_it_predicts_a_value_or_probabilities_for_each_row(self, trial: Trial) -> None:
        rows = len(unseen_rows())
        assert np.isfinite(trial.predictions).all()
        if not trial.classes:
            assert trial.predictions.shape == (rows,)
            return
        assert trial.predictions.shape == (rows, len(trial.classes))
        assert (trial.predictions >= 0).all(), "some probabilities are below 0"
        np.testing.assert_allclose(trial.predictions.sum(axis=1), 1, atol=1e-5, err_msg="they must add up to 1")

    def test_it_learns(self, trial: Trial, task: str) -> None:
        truth = unseen_rows()[parcels.LABELS[task]].to_numpy()
        if trial.classes:
            quality = np.mean(np.array(trial.classes)[trial.predictions.argmax(axis=1)] == truth)
        else:
            quality = 1 - np.mean((trial.predictions - truth) ** 2) / truth.var()
        assert quality > self.least_quality[task]

    def test_it_reports_the_validation_loss_of_the_stored_model(self, trial: Trial) -> None:
        """`auto` compares families by it."""
        (reported,) = trial.train.manifest.details_as(TrainDetails).candidates.values()
        assert reported == pytest.approx(trial.validation_loss, rel=1e-3)

    def test_each_of_its_formats_matches_the_trainer(self, call: Callable[..., Any], trial: Trial) -> None:
        folder, served = call(export_and_score, trial.pipeline)
        description = Model.open(folder).description
        differences = description.parity["largest_difference"]
        assert list(differences) == list(description.formats) == trial.pipeline["export"]
        assert max(differences.values()) <= parity.TOLERANCE
        assert all(Path(folder, path).exists() for path in description.formats.values())
        np.testing.assert_allclose(served, trial.predictions, rtol=0, atol=parity.TOLERANCE * description.label.std)


def train_and_load(pipeline: dict[str, Any]) -> Trial:
    steps = api.run(pipeline, until="train").steps
    train = Artifact.open(steps["train"].uri)
    shards = Shards(steps["transform"].uri)
    label = shards.schema.label
    recipe = read_recipe(train)
    predictor = load_model(recipe, ModelSpec.of(shards), train)

    (rows,) = shards.batches("validation", shards.rows["validation"])
    scores = predictor.validation_scores(shards)
    offers = family_of(recipe.settings).offers
    return Trial(
        pipeline=pipeline,
        train=train,
        classes=label.classes,
        predictions=load_trained(train.uri).predict(unseen_rows()),
        validation_loss=float(task_of(label).loss_of_scores(scores, rows[label.column]).mean()),
        unmet_offers=[offer.__name__ for offer in offers if not isinstance(predictor, offer)],
    )


def export_and_score(pipeline: dict[str, Any]) -> tuple[str, Array]:
    """The export's folder, and its predictions for `unseen_rows`."""
    model = Model.open(api.run(pipeline, until="export").steps["export"].uri)
    name = task_of(model.description.label).predictions_name
    return model.uri, np.concatenate([outputs[name] for outputs in model.score(unseen_rows())])
