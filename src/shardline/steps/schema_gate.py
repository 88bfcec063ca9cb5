"""The part of the data gate that cannot wait for validate: a column that is missing or retyped stops ingest itself."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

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


@contextmanager
def refusing_changes(pipeline: Pipeline) -> Iterator[None]:
    """Turn an error about the source into a refusal, if its columns are no longer those that are expected.

    Expected are the types pinned in the pipeline file, and those of the published model's data.
    """
    cause = None  # Placing an error in the pipeline file makes a plain InputError of it.
    try:
        with pipeline.placing_errors():
            try:
                yield
            except InputError as error:
                cause = error
                raise
    except InputError as placed:
        refusal = _refusal(pipeline, cause or placed)
        if refusal:
            advice = "If the change is real, edit the pipeline file to match"
            raise GateError(f"{refusal}\n{placed}\n{advice}") from None
        raise


def _refusal(pipeline: Pipeline, error: InputError) -> GateError | None:
    if not pipeline.gated:
        return None
    try:
        return verdict.refusal("ingest", _changes(pipeline, error))
    except InputError:  # The source cannot be opened at all.
        return None


def _changes(pipeline: Pipeline, error: InputError) -> Iterator[Check]:
    """A failed check for each expected column that is missing, and for each retyped one that may cause the error."""
    pinned = pipeline.source.types
    published = _published_columns(pipeline)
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
        elif _may_come_from_type(error, name) and kind_of(now) != published[name].kind:
            yield Check.of(False, None, f"{name!r} was {published[name].type} and is now {now}")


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


def _published_columns(pipeline: Pipeline) -> dict[str, Column]:
    """The source's columns in the data on which the published model was trained."""
    version = Repository.of(pipeline).current() if pipeline.publish else None
    if version:
        with suppress(InputError):  # The profile is damaged, which validate reports.
            columns = Profile.open(version.uri).columns
            return {name: column for name, column in columns.items() if name not in pipeline.source.derive}
    return {}
