"""The part of the data gate that cannot wait for validate: a column that is missing or retyped stops ingest itself."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from shardline.errors import GateError, InputError
from shardline.sources.opening import open_source
from shardline.spec.pipeline import Pipeline
from shardline.store import verdict
from shardline.store.repository import Repository
from shardline.store.verdict import Check
from shardline.tables import cells
from shardline.validation.profile import Profile
from shardline.validation.summaries import kind_of


@contextmanager
def refusing_changes(pipeline: Pipeline) -> Iterator[None]:
    """Turn a complaint about the source into a refusal, if its columns are no longer those that are expected.

    Expected are the types pinned in the pipeline file, and those of the published model's data.
    """
    try:
        with pipeline.placing_errors():
            yield
    except InputError as error:
        with suppress(InputError):
            if pipeline.gated and (refusal := verdict.refusal("ingest", _changes(pipeline, str(error)))):
                advice = "If the change is real, edit the pipeline file to match"
                raise GateError(f"{refusal}\n{error}\n{advice}") from None
        raise


def _changes(pipeline: Pipeline, complaint: str) -> Iterator[Check]:
    settings, expected = pipeline.source, dict[str, tuple[str, str]]()
    version = Repository.of(pipeline).current() if pipeline.publish else None
    if version:
        with suppress(InputError):  # The profile is damaged, which validate reports.
            columns = Profile.open(version.uri).columns
            expected = {name: (one.type, one.kind) for name, one in columns.items() if name not in settings.derive}
    source = open_source(settings.model_copy(update={"types": {}, "literal": ()}), pipeline.params)
    source.release()
    for name in dict.fromkeys([*settings.types, *expected]):
        if name not in source.schema.names:
            yield Check.of(False, None, f"{name!r} is missing")
        elif name in complaint and name not in source.unseen:
            found = source.schema.field(name).type
            if pinned := settings.types.get(name):
                was, changed = str(pinned), pinned != "string" and found != cells.ARROW_TYPES[pinned]
            else:
                was, changed = expected[name][0], kind_of(found) != expected[name][1]
            if changed:
                yield Check.of(False, None, f"{name!r} was {was} and is now {found}")
