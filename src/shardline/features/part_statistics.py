"""What a pass of fitting needs of one part: a summary for each statistic, and the rows from which to draw a sample."""

import uuid
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from shardline.compute.parts import Part, Summaries, SummaryStore, is_worth_keeping
from shardline.features.plan import Plan
from shardline.features.sampling import Sampler
from shardline.ops.base import DRAW_FEED, LABEL_FEED
from shardline.store.artifact import digest
from shardline.store.cache import Attempt
from shardline.tasks.label_column import LabelColumn
from shardline.tensors import expr
from shardline.tensors.backends import arrow
from shardline.tensors.identity import UnnameableError, identity_of
from shardline.tensors.statistics import Statistic

_VERSION = 1
"""Raise it when a primitive or a statistic would give another summary of the same part."""


@dataclass(frozen=True)
class ReadyNode:
    """An unfitted node that has no unfitted node before it, so that a pass can gather its statistic."""

    index: int
    statistic_name: str
    feeds: frozenset[str]

    @classmethod
    def of(cls, index: int, statistic: Statistic, feeds: Mapping[str, Any]) -> "ReadyNode":
        try:
            name = digest(identity_of(statistic, feeds))
        except UnnameableError:
            name = uuid.uuid4().hex  # So it is never reused.
        return cls(index, name, frozenset(expr.feed_names(statistic.of)))

    def name_in(self, part: Part) -> str:
        """That under which the part's summary is kept. The rows' draws come from their places in the split."""
        if DRAW_FEED in self.feeds:
            return f"{self.statistic_name} from row {part.chunk.first_row}"
        return self.statistic_name


def ready_nodes(plan: Plan) -> list[ReadyNode]:
    unfitted = plan.training.statistics
    waiting: set[int] = set()
    for index, node in enumerate(plan.nodes):
        if any(arg in waiting or arg in unfitted for arg in node.args):
            waiting.add(index)
    feeds = _feed_identities(plan)
    return [ReadyNode.of(index, statistic, feeds) for index, statistic in unfitted.items() if index not in waiting]


def _feed_identities(plan: Plan) -> dict[str, Any]:
    """Plain data about what each feed makes of a part's rows."""
    of_inputs = {input.name: input.model_dump(mode="json", exclude={"name"}) for input in plan.inputs}
    draws = [DRAW_FEED, *plan.group_columns] if plan.group_columns else DRAW_FEED
    return of_inputs | {LABEL_FEED: plan.label.model_dump(mode="json"), DRAW_FEED: draws}


def store_of_pass(number: int, label: LabelColumn, attempt: Attempt | None) -> SummaryStore:
    """`number` counts a plan's passes from 1, each of which keeps its summaries apart."""
    return SummaryStore(attempt, ("fitting", _VERSION, label.name, number, *label.reading))


def columns_for(nodes: Iterable[ReadyNode], plan: Plan) -> set[str]:
    """The raw columns that must be read for some nodes' statistics."""
    feeds = {feed for node in nodes for feed in node.feeds}
    return {plan.label.column, *plan.group_columns, *(input.column for input in plan.inputs if input.name in feeds)}


def summarise(
    plan: Plan,
    nodes: Sequence[ReadyNode],
    sampler: Sampler | None,
    part: Part,
    labelled: pa.Table,
    store: SummaryStore,
    kept: Summaries,
) -> Summaries:
    """Summarise a part's labelled rows. The result, with what was `kept` of the part, is stored and returned."""
    feeds = plan.feeds(labelled, part.chunk.first_row)
    gathered = {}
    for node in nodes:
        statistic = plan.training.statistics[node.index]
        gathered[node.name_in(part)] = statistic.summarise(*arrow.run(statistic.of, feeds))
    if sampler:
        gathered[sampler.name] = sampler.candidates(part, labelled)
    if is_worth_keeping(gathered, labelled):
        store.save(part, kept | gathered)
    return kept | gathered
