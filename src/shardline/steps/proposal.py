"""`init`: read a source through, and write down the schema and features that a run would use."""

import json
import os
import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from shardline.compute.beam import Beam
from shardline.compute.dataset import Dataset
from shardline.features import design
from shardline.features.plan import Plan
from shardline.spec.loading import parse_yaml
from shardline.spec.ops import Column, OpSettings, Spread
from shardline.spec.pipeline import Pipeline
from shardline.steps.execution import execute
from shardline.steps.table import STEPS
from shardline.steps.transform import Transform
from shardline.store.artifact import Artifact
from shardline.validation.leaks import Leak

PASSWORD_PLACE = "DB_PASSWORD"
_IF_KNOWN = "If it is known when predicting, take it out of `exclude`."


@dataclass(frozen=True)
class Proposal:
    text: str
    notices: list[str]
    warnings: list[str]


def propose(pipeline: Pipeline, uri: str, folder: Path) -> Proposal:
    """A pipeline file in `folder` that names its source as `uri`."""
    with tempfile.TemporaryDirectory(prefix="shardline-") as root, pipeline.placing_errors():
        ingest = Artifact.open(execute(STEPS["ingest"], pipeline.model_copy(update={"root": root}), {}).uri)
        dataset = Dataset.of(ingest)
        job, beam = Transform(pipeline, {"ingest": ingest}), Beam(pipeline.beam, f"{root}/_scratch")
        fitted = job.fit(dataset, job.survey(dataset, beam), beam)
        leaks = job.leaks(fitted)
        excluded = _to_exclude(leaks, pipeline, fitted.plan)
        kept = [leak for leak in leaks if leak not in excluded.values()]
        plan = fitted.plan.without([name for column in excluded for name in fitted.plan.features_of(column)])
        pipeline = _with_modules_from(folder, pipeline)
        used = {*plan.columns, pipeline.label.column}
        left_out = [name for name in dataset.schema.names if name not in used]
        unwanted = {*pipeline.features.exclude, *excluded}
        keys = [name for name in left_out if name not in unwanted and _could_be_key(dataset, name)]
        lines = [
            "version: 1",
            f"name: {_yaml(pipeline.name)}",
            *([f"params: {_yaml(pipeline.params)}"] if pipeline.params else []),
            *_source(pipeline, uri, ingest.manifest.details),
            *_label(pipeline, plan),
            *_split(pipeline, dataset.schema, keys),
            "features:",
            *(f"  # Left out as a leak, because {leak.reason}. {_IF_KNOWN}" for leak in excluded.values()),
            *(f"  # Warning: {leak.warning}." for leak in kept),
            *_features(pipeline, dataset.schema, plan, left_out),
        ]
    rest = pipeline.model_dump(mode="json", exclude_unset=True)
    shown = {"shards": {"format": "tfrecord"}, "train": {"model": "mlp", "seed": 0}, "export": list(pipeline.export)}
    for name in ("version", "name", "root", "params", "source", "label", "split", "features", "code"):
        rest.pop(name, None)
    notices = list(fitted.notices)
    notices += [f"left out {column!r}, which gives the label away: {leak.reason}" for column, leak in excluded.items()]
    warnings = [*fitted.warnings, *(leak.warning for leak in kept)]
    if pipeline.source.typed_secrets and not pipeline.source.password:
        notices.append(f"the file holds no secret from the URL; a run takes the password from ${PASSWORD_PLACE}")
    lines += [f"{name}: {_yaml(value)}" for name, value in (shown | rest).items()]
    return Proposal("\n".join([*lines, ""]), notices, warnings)


def _to_exclude(leaks: list[Leak], pipeline: Pipeline, plan: Plan) -> dict[str, Leak]:
    """The columns that give the label away by themselves, unless the user asked for them or no other would be left."""
    given = pipeline.features
    asked_for = {*given.columns, *(name for chain in given.add.values() for name in chain[0].operands)}
    alone = {leak.columns[0]: leak for leak in leaks if len(leak.columns) == 1 and leak.columns[0] not in asked_for}
    return {} if given.module or len(alone) == len(plan.columns) else alone


def _with_modules_from(folder: Path, pipeline: Pipeline) -> Pipeline:
    """They were named from the working folder, and a pipeline file names them from its own."""
    changed: dict[str, Any] = {}
    for (section, key), file in pipeline.modules().items():
        if not os.path.isabs(file) and (moved := os.path.relpath(file, folder)) != file:
            function = f":{pipeline.train.model.rpartition(':')[2]}" if section == "train" else ""
            changed[str(section)] = getattr(pipeline, str(section)).model_copy(update={key: moved + function})
    return pipeline.model_copy(update=changed)


def _could_be_key(dataset: Dataset, name: str) -> bool:
    kind = dataset.schema.field(name).type
    plain = pa.types.is_string(kind) or pa.types.is_integer(kind)
    values = next(dataset.tables("train", [name]))[name]
    # A key with few values would put whole groups of rows into one split, and leave another empty.
    return bool(plain and not values.null_count and len(values.unique()) >= len(values) / 2)


def _source(pipeline: Pipeline, uri: str, found: dict[str, Any]) -> Iterator[str]:
    given = pipeline.source.model_dump(mode="json", exclude_unset=True, exclude={"uri", "types"})
    if pipeline.source.typed_secrets and pipeline.source.typed_secrets.password:
        given.setdefault("password", {"env": PASSWORD_PLACE})
    yield "source:"
    for name, value in {"uri": uri, **found["detected"], **given}.items():
        yield f"  {name}: {_yaml(value)}"
    if found["types"]:
        yield "  types:  # A cell that does not fit its type stops the run."
        yield from (f"    {_yaml(name)}: {kind}" for name, kind in found["types"].items())


def _label(pipeline: Pipeline, plan: Plan) -> Iterator[str]:
    label = plan.label
    positive = {"positive": label.classes[-1]} if label.task == "binary" else {}
    weight = {"weight": pipeline.label.weight} if pipeline.label.weight else {}
    yield f"label: {_yaml({'column': label.column, 'task': label.task, **positive, **weight})}"


def _split(pipeline: Pipeline, schema: pa.Schema, keys: list[str]) -> Iterator[str]:
    if given := pipeline.split.model_dump(mode="json", exclude_unset=True):
        yield f"split: {_yaml(given)}"
        return
    yield f"split: {_yaml({'train': 0.8, 'validation': 0.1, 'test': 0.1} | ({'key': keys[0]} if keys else {}))}"
    if not keys:
        yield "# This hashes the whole row, so a new column moves rows between splits. A `key: COLUMN` avoids that."
    if times := [field.name for field in schema if pa.types.is_timestamp(field.type) or pa.types.is_date(field.type)]:
        yield f"# To test on the latest rows: {{time: {_yaml(times[0])}, validation: DATE, test: DATE}}"


def _features(pipeline: Pipeline, schema: pa.Schema, plan: Plan, left_out: list[str]) -> Iterator[str]:
    def written(chain: tuple[OpSettings, ...] | None) -> str:
        return _yaml([{"column": op.column} if isinstance(op, Column) else op.written() for op in chain or ()])

    given = pipeline.features
    # A module decides for itself which columns it reads.
    yield f"  exclude: {_yaml(list(given.exclude) if given.module else left_out)}"
    rest = given.model_dump(mode="json", exclude_unset=True, exclude={"exclude", "columns", "add"})
    yield from (f"  {name}: {_yaml(value)}" for name, value in rest.items())
    if given.plan:
        return
    if own := [field for field in schema if field.name in plan.features]:
        yield "  columns:"
    for field in own:
        chain = given.columns.get(field.name, design.default_chain(field.name, field.type))
        yield f"    {_yaml(field.name)}: {written(chain)}"
    # A run adds a `spread` wherever its data needs one.
    spreads = {name for name in plan.extras if isinstance(plan.nodes[plan.features[name]].op, Spread)}
    if added := [name for name in plan.features if name not in schema.names and name not in spreads]:
        yield "  add:"
    for name in added:
        node = plan.nodes[plan.features[name]]
        chain = given.add.get(name) or (plan.nodes[node.args[0]].op, node.op)
        yield f"    {_yaml(name)}: {written(chain)}"


def _yaml(value: Any) -> str:
    """On one line, and quoted only where YAML would misread it."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_yaml(key)}: {_yaml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_yaml, value)) + "]"
    if not isinstance(value, str):
        return json.dumps(value)
    plain = re.fullmatch(r"[A-Za-z_./][\w./-]*( [\w./-]+)*", value) and parse_yaml(value, "") == value
    if plain and value.lower() not in ("yes", "no", "on", "off"):
        return value
    return re.sub(
        r"[\x7f-\x9f\u2028\u2029\ufeff]", lambda c: f"\\u{ord(c[0]):04x}", json.dumps(value, ensure_ascii=False)
    )
