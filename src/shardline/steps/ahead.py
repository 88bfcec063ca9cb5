"""What the step that writes the training rows summarises for validate and transform."""

from collections.abc import Collection
from functools import partial

import pyarrow as pa

from shardline.compute.ahead import Summariser
from shardline.features import design
from shardline.features.ahead import FitAhead
from shardline.features.plan import Plan
from shardline.spec.export import candidates
from shardline.spec.features import FeatureSettings
from shardline.spec.pipeline import Pipeline
from shardline.steps.checks import unused_columns
from shardline.tasks import label_fitting
from shardline.tasks.label_column import LabelColumn
from shardline.validation.part_profile import profile_ahead


def summarisers(pipeline: Pipeline, unseen: Collection[str]) -> list[Summariser]:
    """`unseen` columns have had no value to tell their type."""
    chosen: list[Summariser] = []
    if pipeline.may_run("validate"):
        chosen.append(partial(profile_ahead, LabelColumn.of(pipeline.label)))
    features = pipeline.features
    if pipeline.may_run("transform") and not features.plan and not features.module:
        label = pipeline.label
        unused = unused_columns(label, pipeline.split.column)
        has_folds = cross_validates(pipeline)
        design_plan = partial(_design, features, label.column, unused, unseen, has_folds)
        chosen.append(FitAhead(label, design_plan, ("train", "validation") if has_folds else ("train",)))
    return chosen


def cross_validates(pipeline: Pipeline) -> bool:
    """Whether a model to be trained cuts folds of its own, and so learns from the validation split too."""
    return any(settings.family.cross_validates for settings in candidates(pipeline.train, pipeline.export))


def _design(
    features: FeatureSettings,
    label_column: str,
    unused: Collection[str | None],
    unseen: Collection[str],
    keeps_rare: bool,
    schema: pa.Schema,
) -> Plan:
    label = label_fitting.unfitted(label_column)
    return design.design(features, schema, label, unused, unseen, keeps_rare=keeps_rare).plan
