"""The sources that a step reads, as far as the pipeline file tells without a look at the data or the model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from shardline.databases.base import Database, database_for, is_database
from shardline.errors import Key
from shardline.spec.database import DatabaseSettings
from shardline.spec.pipeline import Pipeline
from shardline.spec.secrets import SecretReference
from shardline.spec.source import SourceSettings
from shardline.spec.urls import scheme
from shardline.steps.table import NO_SOURCE, STEPS, Step


@dataclass(frozen=True)
class Password:
    """A database's password, by reference."""

    key: Key
    reference: SecretReference
    variable: str
    """Where the step looks for it, if it comes from an orchestrator."""


@dataclass(frozen=True)
class StepSource:
    """One source that a step reads."""

    uri_key: Key
    """Where the file gives its URI."""
    settings: SourceSettings
    """Of a source that predict reads, only `uri` and `format`. The rest is not checked until the model is known."""
    given_keys: frozenset[str]
    """Those of its keys that may belong to one format or database alone."""
    database: Database | None
    may_be_lakehouse_table: bool
    password: Password | None


def read_by(step: Step, pipeline: Pipeline) -> list[StepSource]:
    if step.source_section == "source":
        return [_as_written(("source",), pipeline.source)]
    if step.source_section == "joins":
        return list(_of_joins(pipeline).values())
    if step.source_section == "predict":
        return _of_predict(pipeline)
    return []


def read_by_any_step(pipeline: Pipeline) -> list[StepSource]:
    return [source for step in STEPS.values() for source in read_by(step, pipeline)]


def passwords_of(step: Step, pipeline: Pipeline) -> list[Password]:
    """The passwords that the step needs. Only the steps that read a source get any."""
    return [source.password for source in read_by(step, pipeline) if source.password]


def _of_joins(pipeline: Pipeline) -> dict[str, StepSource]:
    return {name: _as_written(("joins", name, "source"), join.source) for name, join in pipeline.joins.items()}


def _of_predict(pipeline: Pipeline) -> list[StepSource]:
    """The batch and the joins' tables. Each has the settings of training, but for those that `predict` replaces."""
    trained_on = _as_written(("source",), pipeline.source)
    tables = _of_joins(pipeline)
    predict = pipeline.predict
    if predict is None:  # The section may still come, with the settings that a run replaces.
        return [trained_on, *tables.values()]

    batch = _changed(trained_on, {**predict.source, "uri": predict.uri}, ("predict", "source"), ("predict", "uri"))
    for name, join in predict.joins.items():
        key = ("predict", "joins", name, "source")
        # The file of a lone step need not repeat the model's joins.
        unknown = _as_written(key, SourceSettings(uri=NO_SOURCE["source.uri"]).for_join())
        tables[name] = _changed(tables.get(name, unknown), join.source.changes, key, (*key, "uri"))
    return [batch, *tables.values()]


def _as_written(key: Key, settings: SourceSettings) -> StepSource:
    reference = settings.part(DatabaseSettings).password
    return StepSource(
        uri_key=(*key, "uri"),
        settings=settings,
        given_keys=frozenset(settings.part_keys),
        database=database_for(settings.uri) if is_database(settings.uri, settings) else None,
        may_be_lakehouse_table=settings.names_lakehouse_table,
        password=_password(key, reference, settings) if reference else None,
    )


def _changed(trained_on: StepSource, changes: Mapping[str, Any], key: Key, uri_key: Key) -> StepSource:
    """A source of training with some keys replaced. The step withholds an inherited password from another server."""
    uri = changes.get("uri") or trained_on.settings.uri
    format_name = None if changes.get("format") is None else str(changes["format"])
    settings = SourceSettings.model_construct(uri=uri, format=format_name)

    password = trained_on.password
    if changes.get("password"):
        password = _password(key, SecretReference.model_validate(changes["password"]), trained_on.settings)
    names_table = settings.names_lakehouse_table or changes.get("version") is not None
    return StepSource(
        uri_key=uri_key if changes.get("uri") else trained_on.uri_key,
        settings=settings,
        given_keys=frozenset(changes),
        database=_database_at(uri, trained_on, changes),
        # A bare path does not show that it is a table. It is taken for one if the source of training is.
        may_be_lakehouse_table=names_table or trained_on.may_be_lakehouse_table,
        password=password,
    )


def _database_at(uri: str, trained_on: StepSource, changes: Mapping[str, Any]) -> Database | None:
    if not scheme(uri):
        return None
    if is_database(uri) or "query" in changes or "table" in changes:
        return database_for(uri)
    return trained_on.database if scheme(uri) == scheme(trained_on.settings.uri) else None


def _password(key: Key, reference: SecretReference, settings: SourceSettings) -> Password:
    return Password((*key, "password"), reference, settings.variable_for(reference))
