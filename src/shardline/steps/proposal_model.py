"""Which model `init` writes: the one that gives the best first result in seconds."""

from collections.abc import Mapping
from dataclasses import dataclass

from shardline.errors import InputError
from shardline.features.schema import Schema
from shardline.models.base import family_of
from shardline.spec.export import gives
from shardline.spec.pipeline import Pipeline
from shardline.spec.train import TrainSettings
from shardline.steps import memory_check
from shardline.training.recipe import Recipe

ASKING_FOR_MORE = "For the best score, given more time: train: {model: ensemble, budget: 10m}"

_TREES = "gbdt"
_NETWORK = "mlp"
_THOROUGH = "ensemble"
# Beyond these, trees take minutes: they grow one for each class in each round, and look at one cell at a time.
_MOST_CLASSES_FOR_TREES = 100
_MOST_CELLS_FOR_TREES = 255


@dataclass(frozen=True)
class ModelChoice:
    model: str
    comments: list[str]
    """The lines that stand above `train` in the file."""

    @property
    def keeps_rare(self) -> bool:
        """Whether rare categories are to be kept. Trees pass over them, and the ensemble that may follow gains."""
        return self.model in (_TREES, _THOROUGH)


def choose_model(pipeline: Pipeline, schema: Schema, rows: Mapping[str, int]) -> ModelChoice:
    """Settings that the user gave for `train` were meant for the model that they name, or else for the default."""
    comments = []
    model = pipeline.train.model
    if "train" not in pipeline.model_fields_set:
        obstacle = _obstacle(_TREES, pipeline, schema, rows) or _why_trees_do_badly(schema)
        model = _NETWORK if obstacle else _TREES
        comments.append(f"A network, because {obstacle}." if obstacle else "Trees give a strong score in seconds.")
    if model != _THOROUGH and not _obstacle(_THOROUGH, pipeline, schema, rows):
        comments.append(ASKING_FOR_MORE)
    return ModelChoice(model, comments)


def _obstacle(model: str, pipeline: Pipeline, schema: Schema, rows: Mapping[str, int]) -> str | None:
    """Why a run with this model would be refused."""
    settings = TrainSettings(model=model)
    family = family_of(settings)
    if len(schema.label.classes) > family.most_classes:
        return f"{model} takes up to {family.most_classes:,} classes"
    for format in pipeline.export:
        if not gives(family, format):
            return f"{model} cannot be exported as {format}"
    try:
        family.check_options(Recipe(settings=settings), schema.label)
    except InputError as error:
        return f"{model} cannot be trained ({' '.join(str(error).split())})"
    try:
        memory_check.check_ahead(pipeline.running_here(["train"]), [settings], schema, rows)
    except InputError:
        return f"{model} would not fit in memory"
    return None


def _why_trees_do_badly(schema: Schema) -> str | None:
    classes = len(schema.label.classes)
    has_text = any(field.terms for field in schema.inputs)  # Then the trees only correct a linear model.
    if classes > _MOST_CLASSES_FOR_TREES and not has_text:
        return f"trees are slow for {classes:,} classes"
    for field in schema.inputs:
        if field.size is None and field.width > _MOST_CELLS_FOR_TREES:
            return f"trees make little of {field.name!r}, a tensor of {field.width:,} numbers"
    return None
