"""Checking the later steps' settings against a source's columns, before any work starts."""

from collections import Counter
from collections.abc import Collection

import pyarrow as pa

from shardline.errors import InputError, Key, SettingError, unknown
from shardline.features import design
from shardline.features.plan import Plan
from shardline.features.schema import Label
from shardline.spec.features import FeatureSettings
from shardline.spec.params import fill
from shardline.spec.pipeline import Pipeline
from shardline.store.artifact import Artifact
from shardline.tasks import labels
from shardline.tensors import inputs

_UNNAMED_OF_A_TYPE = 20


def check_columns(pipeline: Pipeline, schema: pa.Schema, unseen: Collection[str]) -> None:
    labels.check(pipeline.label, schema, unseen)
    check_judged_columns(pipeline, schema)
    if pipeline.features.plan:
        plan = reused_plan(pipeline, schema)
    else:
        label = Label(column=pipeline.label.column, task="regression")
        unused = [pipeline.split.column, pipeline.label.weight]
        checked = _worth_checking(pipeline.features, schema, {label.column, *unused})
        plan = design.design(pipeline.features, checked, label, unused, unseen).plan
    if "onnx" in pipeline.export:
        design.check_onnx(plan)


def _worth_checking(features: FeatureSettings, schema: pa.Schema, others: set[str | None]) -> pa.Schema:
    """The columns that a setting names, and a few more of each type: the rest would get the same default ops."""
    named = {*features.columns, *features.exclude, *features.module_inputs}
    named.update(name for chain in features.add.values() for name in chain[0].operands)
    if not named <= set(schema.names):
        return schema  # The refusal looks for the nearest name among them all.
    kept = {*named, *features.add, *others}
    counts: Counter[pa.DataType] = Counter()
    fields = []
    for field in schema:
        if field.name not in kept:
            counts[field.type] += 1
        if field.name in kept or counts[field.type] <= _UNNAMED_OF_A_TYPE:
            fields.append(field)
    return pa.schema(fields)


def check_judged_columns(pipeline: Pipeline, schema: pa.Schema) -> None:
    named: dict[Key, str] = {("gates", "columns", name): name for name in pipeline.gates.columns}
    named |= {("evaluate", "slices", index): name for index, name in enumerate(pipeline.evaluate.slices or ())}
    for key, name in named.items():
        if schema.get_field_index(name) < 0:
            raise SettingError(key, unknown("column", name, schema.names))
        if key[0] == "evaluate" and not inputs.is_scalar(kind := schema.field(name).type):
            raise SettingError(key, f"cannot slice by {name!r}, which is {kind}")


def reused_artifact(pipeline: Pipeline) -> Artifact:
    key = ("features", "plan")
    try:
        artifact = Artifact.open(fill(pipeline.features.plan or "", pipeline.params, key))
    except InputError as error:
        raise SettingError(key, str(error)) from None
    if artifact.manifest.step != "transform":
        raise SettingError(key, f"{artifact.uri} is the artifact of {artifact.manifest.step}, not of transform")
    return artifact


def reused_plan(pipeline: Pipeline, schema: pa.Schema) -> Plan:
    plan = Plan.of(reused_artifact(pipeline))
    if plan.label.column != pipeline.label.column:
        raise SettingError(("label",), f"the plan was fitted for the label {plan.label.column!r}")
    for column in plan.columns:
        if schema.get_field_index(column) < 0:
            raise SettingError(("features", "plan"), f"needs an {unknown('column', column, schema.names)}")
    return plan
