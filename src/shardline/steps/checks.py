"""Checking the later steps' settings against a source's columns, before any work starts."""

from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager

import pyarrow as pa

from shardline.compute import arrays
from shardline.compute.dataset import Dataset
from shardline.errors import InputError, Key, SettingError, unknown
from shardline.export.base import format_named
from shardline.features import design
from shardline.features.plan import Plan
from shardline.spec import combinations
from shardline.spec.features import FeatureSettings, LabelSettings
from shardline.spec.params import fill
from shardline.spec.pipeline import Pipeline
from shardline.spec.split import SPLITS
from shardline.store.artifact import Artifact
from shardline.tasks import label_fitting
from shardline.tasks.base import task_of
from shardline.tasks.label import Label
from shardline.tasks.label_column import LabelColumn
from shardline.tasks.values import is_labelled
from shardline.tensors import inputs

_MOST_UNNAMED_OF_A_TYPE = 20


def check_columns(pipeline: Pipeline, schema: pa.Schema, unseen: Collection[str]) -> None:
    """Refuse settings that do not suit these columns. Those in `unseen` have had no value to tell their type."""
    label_fitting.check(pipeline.label, schema, unseen)
    check_judged_columns(pipeline, schema)
    if pipeline.features.plan:
        plan = reused_plan(pipeline, schema)
    else:
        label = label_fitting.unfitted(pipeline.label.column)
        unused = unused_columns(pipeline.label, pipeline.split.column)
        checked = _worth_checking(pipeline.features, schema, {label.column, *unused})
        plan = design.design(pipeline.features, checked, label, unused, unseen).plan
    check_exportable(pipeline, plan)


def unused_columns(label: LabelSettings, split_column: str | None) -> list[str | None]:
    """Those that have another job, and so get no default feature."""
    return [split_column, label.weight, *label.grouped_by]


@contextmanager
def blaming_group(pipeline: Pipeline) -> Iterator[None]:
    """Inside, an error about `split.key` is one about `label.group`, if the key was taken from there."""
    try:
        yield
    except SettingError as error:
        if error.key[:2] == ("split", "key") and pipeline.label.grouped_by:
            raise SettingError(("label", "group"), error.problem) from None
        raise


def check_label(pipeline: Pipeline, dataset: Dataset) -> None:
    """Refuse a label from which nothing can be learnt."""
    column = pipeline.label.column
    distinct = _first_distinct_labels(dataset, LabelColumn.of(pipeline.label))
    if distinct is None:
        return
    if not distinct:
        raise SettingError(("label",), f"column {column!r} is empty")
    if len(distinct) == 1:
        raise label_fitting.one_class(column, distinct.pop())


def _first_distinct_labels(dataset: Dataset, column: LabelColumn) -> set[str] | None:
    """The label's values as text, read only until there are two. None for lists, whose classes transform judges."""
    seen: set[str] = set()
    for split in SPLITS:
        for part in dataset.parts(split):
            values = column.read(part.read(dataset.columns([column.name])))
            if arrays.is_list(values.type):
                return None
            distinct = arrays.decoded(values.filter(is_labelled(values))).unique()
            seen.update(inputs.as_text(distinct[:2]).to_numpy())
            if len(seen) > 1:
                return seen
    return seen


def check_task(pipeline: Pipeline, label: Label) -> None:
    """Refuse a model, format or decision that does not suit a fitted label. Loading cannot, if the task is guessed."""
    task = task_of(label)
    combinations.check_task(type(task), task.settings, pipeline.train, pipeline.export)
    pipeline.decision.check_task(type(task))


def check_exportable(pipeline: Pipeline, plan: Plan) -> None:
    """Refuse features that one of the export formats cannot hold."""
    for name in pipeline.export:
        format_named(name).check_plan(plan)


def _worth_checking(features: FeatureSettings, schema: pa.Schema, others: set[str | None]) -> pa.Schema:
    """The columns that a setting names, and a few more of each type: the rest would get the same default ops."""
    named = {*features.used_columns, *features.exclude, *features.module_inputs}
    if not named.issubset(schema.names):
        return schema  # The refusal looks for the nearest name among them all.
    always_kept = {*named, *features.add, *others}
    unnamed_by_type: Counter[pa.DataType] = Counter()
    fields = []
    for field in schema:
        if field.name in always_kept:
            fields.append(field)
        elif unnamed_by_type[field.type] < _MOST_UNNAMED_OF_A_TYPE:
            unnamed_by_type[field.type] += 1
            fields.append(field)
    return pa.schema(fields)


def check_judged_columns(pipeline: Pipeline, schema: pa.Schema) -> None:
    """Refuse gates and slices that name a column which is absent, or by which rows cannot be grouped."""
    for name in pipeline.gates.columns:
        _check_present(name, schema, ("gates", "columns", name))
    for index, name in enumerate(pipeline.evaluate.slices or ()):
        key = ("evaluate", "slices", index)
        _check_present(name, schema, key)
        arrow_type = schema.field(name).type
        if not inputs.is_scalar(arrow_type):
            raise SettingError(key, f"cannot slice by {name!r}, which is {arrow_type}")


def _check_present(column: str, schema: pa.Schema, key: Key) -> None:
    if schema.get_field_index(column) < 0:
        raise SettingError(key, unknown("column", column, schema.names))


def reused_artifact(pipeline: Pipeline) -> Artifact:
    """The transform artifact that `features.plan` names."""
    key = ("features", "plan")
    try:
        artifact = Artifact.open(fill(pipeline.features.plan or "", pipeline.params, key))
    except InputError as error:
        raise SettingError(key, str(error)) from None
    if artifact.manifest.step != "transform":
        raise SettingError(key, f"{artifact.uri} is the artifact of {artifact.manifest.step}, not of transform")
    return artifact


def reused_plan(pipeline: Pipeline, schema: pa.Schema) -> Plan:
    """The plan that `features.plan` names, if it suits the label and the columns."""
    plan = Plan.of(reused_artifact(pipeline))
    if plan.label.column != pipeline.label.column:
        raise SettingError(("label",), f"the plan was fitted for the label {plan.label.column!r}")
    fitted_settings = LabelColumn.of(plan.label).settings
    if fitted_settings != LabelColumn.of(pipeline.label).settings:
        fitted = ", ".join(f"`{key}: {value}`" for key, value in {"task": plan.label.task, **fitted_settings}.items())
        raise SettingError(("label",), f"the plan was fitted with {fitted}; use those, or leave `features.plan` out")
    for column in plan.columns:
        if schema.get_field_index(column) < 0:
            raise SettingError(("features", "plan"), f"needs an {unknown('column', column, schema.names)}")
    return plan
