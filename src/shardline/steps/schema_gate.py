"""The part of the data gate that cannot wait for validate: a missing or retyped column stops an earlier step."""

from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial

import pyarrow as pa

from shardline.errors import GateError, InputError, SettingError
from shardline.sources.landing import BadRowsError
from shardline.sources.opening import open_source
from shardline.spec.pipeline import Pipeline
from shardline.store import verdict
from shardline.store.repository import Repository
from shardline.store.verdict import Check
from shardline.tables import cells
from shardline.validation.profile import Column, Profile
from shardline.validation.summaries import kind_of

_Changes = Callable[[InputError], Iterator[Check]]
"""Gives a failed check for each change in the columns that may have caused an error."""


def refusing_changes(pipeline: Pipeline) -> AbstractContextManager[None]:
    """Turn an error about the source into a refusal, if its columns are no longer those that are expected.

    Expected are the types pinned in the pipeline file, and those of the published model's data.
    """
    return _refusing("ingest", pipeline, partial(_changes_in_source, pipeline))


def refusing_joined_changes(
    pipeline: Pipeline, schema: pa.Schema, unseen: Collection[str]
) -> AbstractContextManager[None]:
    """Turn an error about the joined rows into a refusal, if their columns are no longer the published model's."""
    return _refusing("join", pipeline, partial(_changes_in_joined_rows, pipeline, schema, unseen))


@contextmanager
def _refusing(step: str, pipeline: Pipeline, changes: _Changes) -> Iterator[None]:
    cause = None  # Placing an error in the pipeline file makes a plain InputError of it.
    try:
        with pipeline.placing_errors():
            try:
                yield
            except InputError as error:
                cause = error
                raise
    except InputError as placed:
        refusal = _refusal(step, changes, cause or placed) if pipeline.gated else None
        if refusal:
            advice = "If the change is real, edit the pipeline file to match"
            raise GateError(f"{refusal}\n{placed}\n{advice}") from None
        raise


def _refusal(step: str, changes: _Changes, error: InputError) -> GateError | None:
    try:
        return verdict.refusal(step, changes(error))
    except InputError:  # The source cannot be opened at all.
        return None


def _changes_in_source(pipeline: Pipeline, error: InputError) -> Iterator[Check]:
    """A failed check for each expected column that is missing, and for each retyped one that may cause the error."""
    pinned = pipeline.source.types
    profile = _published_profile(pipeline)
    added = {*pipeline.source.derive, *profile.joined_columns}
    published = {name: column for name, column in profile.columns.items() if name not in added}
    source = open_source(pipeline.source.without(["types", "literal"]), pipeline.params)
    source.release()
    for name in dict.fromkeys([*pinned, *published]):
        if name not in source.schema.names:
            yield Check.of(False, None, f"{name!r} is missing")
            continue
        if name in source.unseen:
            continue
        now = source.schema.field(name).type
        if name in pinned:
            if _breaks_pinned_type(error, name) and now != cells.ARROW_TYPES[pinned[name]]:
                yield Check.of(False, None, f"{name!r} was {pinned[name]} and is now {now}")
        else:
            yield from _change_of_kind(name, published[name], now, error)


def _changes_in_joined_rows(
    pipeline: Pipeline, schema: pa.Schema, unseen: Collection[str], error: InputError
) -> Iterator[Check]:
    for name, column in _published_profile(pipeline).columns.items():
        if name not in schema.names:
            yield Check.of(False, None, f"{name!r} is missing")
        elif name not in unseen:
            yield from _change_of_kind(name, column, schema.field(name).type, error)


def _change_of_kind(name: str, published: Column, now: pa.DataType, error: InputError) -> Iterator[Check]:
    if _may_come_from_type(error, name) and kind_of(now) != published.kind and str(now) != published.type:
        yield Check.of(False, None, f"{name!r} was {published.type} and is now {now}")


def _breaks_pinned_type(error: InputError, column: str) -> bool:
    """Detection may well guess another type than the pinned one. That is a change only if the pinned one fails."""
    if isinstance(error, BadRowsError):
        return error.column == column
    return isinstance(error, SettingError) and error.key == ("source", "types", column)


def _may_come_from_type(error: InputError, column: str) -> bool:
    """Any setting may depend on a column's type, and so may an expression that fails on a row."""
    if isinstance(error, BadRowsError):
        return error.column in (column, None)
    return isinstance(error, SettingError)


def _published_profile(pipeline: Pipeline) -> Profile:
    """That of the data on which the published model was trained, or else one with no columns."""
    version = Repository.of(pipeline).current() if pipeline.publish else None
    if version:
        with suppress(InputError):  # The profile is damaged, which validate reports.
            return Profile.open(version.uri)
    return Profile(rows=0, columns={})
