"""The sources that a step reads, as far as the pipeline file tells without a look at the data or the model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from shardline.databases.base import Database, database_for, is_database
from shardline.errors import Key
from shardline.spec.database import DatabaseSettings
from shardline.spec.monitor import MonitorSettings
from shardline.spec.pipeline import Pipeline
from shardline.spec.predict import BatchSettings
from shardline.spec.secrets import SecretReference
from shardline.spec.source import SourceSettings
from shardline.spec.urls import scheme
from shardline.steps.table import NO_SOURCE, STEPS, Step

MAIN_SOURCE = ""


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

    name: str
    """That of its join, or `MAIN_SOURCE` for the step's own rows."""
    uri_key: Key
    """Where the file gives its URI."""
    settings: SourceSettings
    """Of one that predict or monitor reads, only `uri` and `format`. The rest is checked once the model is known."""
    given_keys: frozenset[str]
    """Those of its keys that may belong to one format or database alone."""
    database: Database | None
    may_be_lakehouse_table: bool
    password: Password | None
    relation: DatabaseSettings
    """Has its `query` or its `table`, if it is a database."""


def read_by(step: Step, pipeline: Pipeline) -> list[StepSource]:
    if step.source_section == "source":
        return [_as_written(("source",), pipeline.source)]
    if step.source_section == "joins":
        return list(_of_joins(pipeline).values())
    if step.source_section == "predict":
        return _of_batch(pipeline, "predict", pipeline.predict)
    if step.source_section == "monitor":
        return [*_of_batch(pipeline, "monitor", pipeline.monitor), *_of_labels(pipeline.monitor)]
    return []


def read_by_any_step(pipeline: Pipeline) -> list[StepSource]:
    return [source for step in STEPS.values() for source in read_by(step, pipeline)]


def passwords_of(step: Step, pipeline: Pipeline) -> list[Password]:
    """The passwords that the step needs. Only the steps that read a source get any."""
    return [source.password for source in read_by(step, pipeline) if source.password]


def _of_joins(pipeline: Pipeline) -> dict[str, StepSource]:
    return {name: _as_written(("joins", name, "source"), join.source, name) for name, join in pipeline.joins.items()}


def _of_batch(pipeline: Pipeline, section: str, batch: BatchSettings | None) -> list[StepSource]:
    """The batch and the joins' tables. Each has the settings of training, but for those that the section replaces."""
    trained_on = _as_written(("source",), pipeline.source)
    tables = _of_joins(pipeline)
    if batch is None:  # The section may still come, with the settings that a run replaces.
        return [trained_on, *tables.values()]

    rows = _changed(trained_on, {**batch.source, "uri": batch.uri}, (section, "source"), (section, "uri"))
    for name, join in batch.joins.items():
        key = (section, "joins", name, "source")
        # The file of a lone step need not repeat the model's joins.
        tables[name] = _changed(tables.get(name, _unknown(key, name)), join.source.changes, key, (*key, "uri"))
    return [rows, *tables.values()]


def _of_labels(monitor: MonitorSettings | None) -> list[StepSource]:
    if monitor is None or monitor.labels is None:
        return []
    key = ("monitor", "labels", "source")
    return [_changed(_unknown(key, "monitor.labels"), monitor.labels.source.changes, key, (*key, "uri"))]


def _unknown(key: Key, name: str) -> StepSource:
    """A further table, of which the file has no settings of training."""
    return _as_written(key, SourceSettings(uri=NO_SOURCE["source.uri"]).for_join(), name)


def _as_written(key: Key, settings: SourceSettings, name: str = MAIN_SOURCE) -> StepSource:
    reference = settings.part(DatabaseSettings).password
    return StepSource(
        name=name,
        uri_key=(*key, "uri"),
        settings=settings,
        given_keys=frozenset(settings.part_keys),
        database=database_for(settings.uri) if is_database(settings.uri, settings) else None,
        may_be_lakehouse_table=settings.names_lakehouse_table,
        password=_password(key, reference, settings) if reference else None,
        relation=settings.part(DatabaseSettings),
    )


def _changed(trained_on: StepSource, changes: Mapping[str, Any], key: Key, uri_key: Key) -> StepSource:
    """A source of training with some keys replaced. The step withholds an inherited password from another server."""
    uri = changes.get("uri") or trained_on.settings.uri
    format_name = None if changes.get("format") is None else str(changes["format"])
    settings = SourceSettings.model_construct(uri=uri, format=format_name)

    password = trained_on.password
    if changes.get("password"):
        password = _password(key, SecretReference.model_validate(changes["password"]), trained_on.settings)
    database = _database_at(uri, trained_on, changes)
    names_table = settings.names_lakehouse_table or changes.get("version") is not None
    return StepSource(
        name=trained_on.name,
        uri_key=uri_key if changes.get("uri") else trained_on.uri_key,
        settings=settings,
        given_keys=frozenset(changes),
        database=database,
        # A bare path does not show that it is a table. It is taken for one if the source of training is.
        may_be_lakehouse_table=names_table or trained_on.may_be_lakehouse_table,
        password=password,
        relation=_relation(trained_on, changes, is_database=database is not None or uri == trained_on.settings.uri),
    )


def _relation(trained_on: StepSource, changes: Mapping[str, Any], is_database: bool) -> DatabaseSettings:
    if "query" in changes or "table" in changes:
        return DatabaseSettings.model_construct(query=changes.get("query"), table=changes.get("table"))
    return trained_on.relation if is_database else DatabaseSettings()


def _database_at(uri: str, trained_on: StepSource, changes: Mapping[str, Any]) -> Database | None:
    if not scheme(uri):
        return None
    if is_database(uri) or "query" in changes or "table" in changes:
        return database_for(uri)
    return trained_on.database if scheme(uri) == scheme(trained_on.settings.uri) else None


def _password(key: Key, reference: SecretReference, settings: SourceSettings) -> Password:
    return Password((*key, "password"), reference, settings.variable_for(reference))
