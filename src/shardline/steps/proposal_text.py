"""The text of the pipeline file that `init` writes, section by section."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from shardline.features.design import EVERY_CATEGORY
from shardline.features.plan import Plan
from shardline.spec.ops import OpSettings
from shardline.spec.pipeline import Pipeline
from shardline.spec.source import SourceSettings
from shardline.steps.proposal_model import ModelChoice
from shardline.steps.yaml_line import on_one_line
from shardline.store.details import IngestDetails
from shardline.tasks.base import task_of
from shardline.validation.leaks import Leak

PASSWORD_PLACE = "DB_PASSWORD"

_WRITTEN_FIRST = {"version", "name", "root", "params", "source", "label", "split", "joins", "features", "code"}


@dataclass(frozen=True, kw_only=True)
class Draft:
    """All that the file says."""

    pipeline: Pipeline
    """The settings that the user gave."""
    uri: str
    ingest: IngestDetails
    join_uris: Mapping[str, str]
    schema: pa.Schema
    plan: Plan
    model: ModelChoice
    often_rare: Collection[str]
    """The categories that are to keep the values that are seen only once."""
    unused_columns: Sequence[str]
    split_key: str | None
    excluded_leaks: Sequence[Leak]
    kept_leaks: Sequence[Leak]

    def text(self) -> str:
        lines = ["version: 1", f"name: {on_one_line(self.pipeline.name)}"]
        if self.pipeline.params:
            lines.append(f"params: {on_one_line(self.pipeline.params)}")
        lines += [*self._source(), self._label(), *self._split(), *self._joins()]
        lines += [*self._features(), *self._other_sections()]
        return "".join(f"{line}\n" for line in lines)

    def _source(self) -> Iterator[str]:
        given = _given(self.pipeline.source, PASSWORD_PLACE)
        given.pop("types", None)
        yield "source:"
        yield from _entries({"uri": self.uri, **self.ingest.detected, **given}, depth=1)
        if self.ingest.types:
            yield "  types:  # A cell that does not fit its type stops the run."
            yield from _entries(self.ingest.types, depth=2)

    def _label(self) -> str:
        label = {"column": self.plan.label.column, **task_of(self.plan.label).pinned_settings()}
        if self.pipeline.label.weight:
            label["weight"] = self.pipeline.label.weight
        return f"label: {on_one_line(label)}"

    def _split(self) -> Iterator[str]:
        given = self.pipeline.split.model_dump(mode="json", exclude_unset=True)
        if given:
            yield f"split: {on_one_line(given)}"
            return
        shares = {"train": 0.8, "validation": 0.1, "test": 0.1}
        if self.split_key is None:
            yield f"split: {on_one_line(shares)}"
            yield "# This hashes the whole row, so a new column moves rows between splits. A `key: COLUMN` avoids that."
        else:
            yield f"split: {on_one_line({**shares, 'key': self.split_key})}"
        times = [field for field in self.schema if pa.types.is_timestamp(field.type) or pa.types.is_date(field.type)]
        times = [field for field in times if field.name in self.ingest.columns]
        if times:
            yield f"# To test on the latest rows: {{time: {on_one_line(times[0].name)}, validation: DATE, test: DATE}}"

    def _joins(self) -> Iterator[str]:
        if self.pipeline.joins:
            yield "joins:"
        for name, join in self.pipeline.joins.items():
            source = {"uri": self.join_uris[name], **_given(join.source, password_place_of(name))}
            given = join.model_dump(mode="json", exclude_unset=True, exclude={"source"})
            yield f"  {on_one_line(name)}:"
            yield from _entries({"source": source, **given}, depth=2)

    def _features(self) -> Iterator[str]:
        given = self.pipeline.features
        yield "features:"
        for leak in self.excluded_leaks:
            remedy = "If you have it at the time of the prediction, take it out of `exclude`."
            yield f"  # Left out as a leak, because {leak.reason}. {remedy}"
        for leak in self.kept_leaks:
            yield f"  # Warning: {leak.warning}."
        # A module decides for itself which columns it reads.
        exclude = given.exclude if given.module else self.unused_columns
        others = given.model_dump(mode="json", exclude_unset=True, exclude={"exclude", "columns", "add"})
        yield from _entries({"exclude": list(exclude), **others}, depth=1)
        if given.plan:
            return
        for key, chains in (("columns", self._column_chains()), ("add", self._added_chains())):
            if chains:
                yield f"  {key}:"
                yield from _entries(chains, depth=2)

    def _column_chains(self) -> dict[str, list[Any]]:
        given = self.pipeline.features.columns
        chains = {}
        for name in self.schema.names:
            if name in self.plan.features:
                op = EVERY_CATEGORY if name in self.often_rare else self.plan.nodes[self.plan.features[name]].op
                chains[name] = _written(given.get(name, [op]))
        return chains

    def _added_chains(self) -> dict[str, list[Any]]:
        # A run adds a `spread` wherever its data needs one.
        not_written = {*self.schema.names, *self.plan.added_spreads}
        chains = {}
        for name in self.plan.features:
            if name in not_written:
                continue
            node = self.plan.nodes[self.plan.features[name]]
            chain = self.pipeline.features.add.get(name) or (self.plan.nodes[node.args[0]].op, node.op)
            chains[name] = _written(chain)
        return chains

    def _other_sections(self) -> Iterator[str]:
        """Those that the user gave, and the defaults that are most often changed."""
        defaults = {
            "shards": {"format": "tfrecord"},
            "train": {"model": self.model.model, "seed": 0},
            "export": list(self.pipeline.export),
        }
        given = self.pipeline.model_dump(mode="json", exclude_unset=True)
        sections = defaults | {name: given[name] for name in given if name not in _WRITTEN_FIRST}
        for name, section in sections.items():
            if name == "train":
                yield from (f"# {comment}" for comment in self.model.comments)
            yield from _entries({name: section}, depth=0)
        if self.pipeline.publish is None:
            yield "# To keep numbered versions, and compare each run with the last: publish: {uri: models}"


def password_place_of(join: str) -> str:
    """The variable from which a run takes the password of a join's database."""
    return f"{join.upper()}_{PASSWORD_PLACE}"


def _given(source: SourceSettings, password_place: str) -> dict[str, Any]:
    """A source's keys besides `uri`. A password that was typed into its URL is to be read from a variable."""
    given = source.model_dump(mode="json", exclude_unset=True, exclude={"uri"})
    if source.typed_secrets and source.typed_secrets.password:
        given.setdefault("password", {"env": password_place})
    return given


def _written(chain: Sequence[OpSettings]) -> list[Any]:
    return [op.proposed() for op in chain]


def _entries(values: Mapping[str, Any], depth: int) -> Iterator[str]:
    for key, value in values.items():
        yield f"{'  ' * depth}{on_one_line(key)}: {on_one_line(value)}"
