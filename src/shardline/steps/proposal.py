"""`init`: read a source through, and write down the schema and features that a run would use."""

import os
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from shardline.compute import arrays
from shardline.compute.beam import Beam
from shardline.compute.dataset import Dataset
from shardline.features.plan import Plan
from shardline.features.prose import MOST_ROWS_READ, is_prose
from shardline.ops.text import Text
from shardline.ops.vocabulary import Vocabulary
from shardline.spec.database import DatabaseSettings
from shardline.spec.export import FORMAT_PLUGINS
from shardline.spec.pipeline import Pipeline
from shardline.spec.split import SPLITS
from shardline.steps.execution import execute
from shardline.steps.plan_fitter import PlanFitter, unused_columns
from shardline.steps.proposal_model import choose_model
from shardline.steps.proposal_text import PASSWORD_PLACE, Draft, password_place_of
from shardline.steps.table import STEPS
from shardline.store.artifact import Artifact
from shardline.store.details import IngestDetails
from shardline.validation.leaks import Leak

_MOST_UNKNOWN_SHARE = 0.01


@dataclass(frozen=True)
class Proposal:
    text: str
    notices: list[str]
    warnings: list[str]


def propose(pipeline: Pipeline, uri: str, folder: Path) -> Proposal:
    """A pipeline file in `folder` that names its source as `uri`."""
    with tempfile.TemporaryDirectory(prefix="shardline-") as root, pipeline.placing_errors():
        ingest, rows = _read(pipeline.model_copy(update={"root": root}))
        ingested = ingest.manifest.details_as(IngestDetails)
        dataset = Dataset.of(rows)
        prose = _prose_columns(pipeline, rows)
        fitter = PlanFitter(_with_text_features(pipeline, prose), rows, Beam(pipeline.beam, f"{root}/_scratch"))
        survey = fitter.survey()
        fitted = fitter.fit(survey)
        leaks = fitter.leaks(fitted)
        excluded = _to_exclude(leaks, pipeline, fitted.plan)
        plan = fitted.plan.without([name for column in excluded for name in fitted.plan.features_of(column)])
        model = choose_model(pipeline, plan.shard_schema, {split: survey.rows(split) for split in SPLITS})
        used = {*plan.columns, pipeline.label.column}
        unused = [name for name in dataset.schema.names if name not in used]
        unwanted = {*pipeline.features.exclude, *excluded}
        spare = [name for name in unused if name in ingested.columns and name not in unwanted]
        keys = (name for name in spare if _could_be_key(dataset, name))
        draft = Draft(
            pipeline=_with_modules_from(folder, pipeline),
            uri=uri,
            ingest=ingested,
            join_uris=_join_uris(pipeline, folder, relative=uri != pipeline.source.uri),
            schema=dataset.schema,
            plan=plan,
            model=model,
            often_rare=_often_rare(plan, survey.rows("train")) if model.keeps_rare else [],
            unused_columns=unused,
            split_key=next(keys, None),
            excluded_leaks=list(excluded.values()),
            kept_leaks=[leak for leak in leaks if leak not in excluded.values()],
        )
        text = draft.text()

    notices = [f"{name!r} reads like prose, so it gets the op `text`" for name in prose if name in plan.features]
    notices += fitted.notices
    notices += [f"left out {column!r}, which gives the label away: {leak.reason}" for column, leak in excluded.items()]
    notices += _password_notices(pipeline)
    return Proposal(text, notices, [*fitted.warnings, *(leak.warning for leak in draft.kept_leaks)])


def _read(pipeline: Pipeline) -> tuple[Artifact, Artifact]:
    """The artifact of ingest, and that whose rows a run would train on: the same, or else that of join."""
    pipeline = pipeline.running_here(["ingest", "join"])
    ingest = Artifact.open(execute(STEPS["ingest"], pipeline, {}).uri)
    if not pipeline.joins:
        return ingest, ingest
    return ingest, Artifact.open(execute(STEPS["join"], pipeline, {"ingest": ingest.uri}).uri)


def _prose_columns(pipeline: Pipeline, rows: Artifact) -> list[str]:
    """Those that hold prose, among the columns that would get a default feature, if every export takes text."""
    given = pipeline.features
    if given.plan or given.module:
        return []
    if any(Text.name in FORMAT_PLUGINS[name].refused_ops for name in pipeline.export):
        return []
    settled = {pipeline.label.column, *given.columns, *given.add, *given.exclude, *unused_columns(pipeline, rows)}
    dataset = Dataset.of(rows)
    names = [field.name for field in dataset.schema if arrays.is_text(field.type) and field.name not in settled]
    if not names:
        return []
    sample = _first_train_rows(dataset, names)
    return [name for name in names if is_prose(sample[name])]


def _first_train_rows(dataset: Dataset, names: list[str]) -> pa.Table:
    """Enough to tell prose by, from as many chunks as that takes."""
    schema = pa.schema(dict.fromkeys(names, pa.large_string()))
    tables = [schema.empty_table()]
    for table in dataset.tables("train", names):
        tables.append(table[:MOST_ROWS_READ].cast(schema))
        if sum(map(len, tables)) >= MOST_ROWS_READ:
            break
    return pa.concat_tables(tables)


def _with_text_features(pipeline: Pipeline, names: list[str]) -> Pipeline:
    columns = pipeline.features.columns | dict.fromkeys(names, (Text(),))
    return pipeline.model_copy(update={"features": pipeline.features.model_copy(update={"columns": columns})})


def _often_rare(plan: Plan, train_rows: int) -> list[str]:
    """The features whose vocabulary leaves more than a few of the train rows unknown."""
    names = []
    for name, index in plan.features.items():
        node = plan.nodes[index]
        if isinstance(node.op, Vocabulary) and node.state and not plan.serving.values[index].shape:
            unknown_rows = node.state["count"] - node.state["table"]["count"].to_numpy().sum()
            if unknown_rows > _MOST_UNKNOWN_SHARE * train_rows:
                names.append(name)
    return names


def _join_uris(pipeline: Pipeline, folder: Path, relative: bool) -> dict[str, str]:
    """Each join's table as the file names it. With `relative`, a path is named from the file's folder."""
    uris = {}
    for name, join in pipeline.joins.items():
        uri = join.source.uri
        uris[name] = os.path.relpath(uri, folder) if relative and os.path.isabs(uri) else uri
    return uris


def _password_notices(pipeline: Pipeline) -> list[str]:
    sources = {PASSWORD_PLACE: pipeline.source}
    sources |= {password_place_of(name): join.source for name, join in pipeline.joins.items()}
    return [
        f"the file holds no secret from the URL; a run takes the password from ${place}"
        for place, source in sources.items()
        if source.typed_secrets and not source.part(DatabaseSettings).password
    ]


def _to_exclude(leaks: list[Leak], pipeline: Pipeline, plan: Plan) -> dict[str, Leak]:
    """The columns that give the label away by themselves, unless the user asked for them or no other would be left."""
    given = pipeline.features
    if given.module:
        return {}
    asked_for = given.used_columns
    whole = [leak for leak in leaks if len(leak.columns) == 1 and not leak.partial]
    alone = {leak.columns[0]: leak for leak in whole if leak.columns[0] not in asked_for}
    return {} if len(alone) == len(plan.columns) else alone


def _with_modules_from(folder: Path, pipeline: Pipeline) -> Pipeline:
    """The pipeline with its modules named from the file's folder. They were given from the working folder."""
    sections: dict[str, Any] = {}
    for (section, key), file in pipeline.modules().items():
        path = file if os.path.isabs(file) else os.path.relpath(file, folder)
        if path == file:
            continue
        if section == "train":
            function = pipeline.train.model.rpartition(":")[2]
            path = f"{path}:{function}"
        sections[str(section)] = getattr(pipeline, str(section)).model_copy(update={key: path})
    return pipeline.model_copy(update=sections)


def _could_be_key(dataset: Dataset, name: str) -> bool:
    column_type = dataset.schema.field(name).type
    if not pa.types.is_string(column_type) and not pa.types.is_integer(column_type):
        return False
    values = next(dataset.tables("train", [name]))[name]
    # A key with few values would put whole groups of rows into one split, and leave another empty.
    return values.null_count == 0 and len(values.unique()) >= len(values) / 2
