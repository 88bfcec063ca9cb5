"""Checking the source and the joins' tables, with the credentials of this process."""

from collections.abc import Iterator
from functools import partial

import pyarrow as pa

from shardline.doctor.findings import Finding, examine
from shardline.joins import checking
from shardline.joins.checking import Side
from shardline.sources.reader import Reader
from shardline.spec.joins import joined_name
from shardline.spec.pipeline import Pipeline
from shardline.steps import checks
from shardline.steps.join_tables import JoinTable
from shardline.wording import counted


class SourceChecks:
    """Opens each source as its step does, and reads no rows."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._ours: Side | None = None
        self._theirs: dict[str, Side] = {}

    def all(self) -> Iterator[Finding]:
        joins = self._pipeline.joins
        yield self.source()
        for name in joins:
            yield self.join(name)
        if joins and self._ours and len(self._theirs) == len(joins):
            yield examine("joined rows", partial(self._try_joined_columns, self._ours))

    def source(self) -> Finding:
        return examine("source", self._try_source)

    def join(self, name: str) -> Finding:
        return examine(subject_of_join(name), partial(self._try_join, name))

    def _try_source(self) -> str:
        pipeline = self._pipeline
        with pipeline.placing_errors():
            reader = Reader.open(pipeline.source, pipeline.params, pipeline.split)
            self._ours = _released(reader)
            if pipeline.joins:  # The other settings may name the columns that those add.
                return _described(reader)
            checks.check_columns(pipeline, self._ours.schema, self._ours.unseen)
        return f"{_described(reader)}, and the pipeline file fits them"

    def _try_join(self, name: str) -> str:
        with self._pipeline.placing_errors():
            table = JoinTable.open(name, self._pipeline.joins[name], self._pipeline.params)
            self._theirs[name] = _released(table.reader)
        return f"{_described(table.reader)} that the join uses"

    def _try_joined_columns(self, ours: Side) -> str:
        pipeline = self._pipeline
        joins = []
        unseen = list(ours.unseen)
        with pipeline.placing_errors():
            for name, settings in pipeline.joins.items():
                joins.append(checking.check_join(name, settings, pipeline.params, ours, self._theirs[name]))
                unseen += [joined_name(name, column) for column in self._theirs[name].unseen]
            schema = checking.joined_schema(ours.schema, joins)
            checks.check_columns(pipeline, schema, unseen)
        return f"they have {counted(len(schema), 'column')}, and the pipeline file fits them"


def subject_of_join(name: str) -> str:
    return f"join {name}"


def _released(reader: Reader) -> Side:
    """Let go of a source. Returns what the checks need to know of it."""
    try:
        return Side(reader.schema, reader.source.unseen, examples=lambda column: pa.nulls(0))
    finally:
        reader.source.release()


def _described(reader: Reader) -> str:
    return f"{reader.location} has {counted(len(reader.schema), 'column')}"
