"""One pass over the train split, on Beam. It gathers the statistics of all nodes that wait for no other.

Each part's summaries are kept. A part is read only for the statistics of which no earlier run has kept one.
"""

import math
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any

import pyarrow as pa

from shardline.compute.beam import Beam, Emit
from shardline.compute.dataset import Dataset, as_tasks
from shardline.compute.parts import Part, Summaries, SummaryStore, is_worth_keeping
from shardline.features.plan import Plan, load
from shardline.features.sampling import Sampler
from shardline.features.survey import Survey, labelled_rows
from shardline.ops.base import DRAW_FEED, LABEL_FEED
from shardline.store import files
from shardline.store.artifact import digest
from shardline.tasks.label_column import LabelColumn
from shardline.tensors import expr
from shardline.tensors.backends import arrow
from shardline.tensors.identity import UnnameableError, identity_of
from shardline.tensors.statistics import Statistic

_VERSION = 1
"""Raise it when a primitive or a statistic would give another summary of the same part."""

# A column's counts are cut into one share for this many rows, so no worker holds more distinct values than that.
_ROWS_PER_SHARE = 2_000_000
_MOST_SHARES = 256
# How many rows of summaries a worker holds before it merges them or passes them on.
_MOST_HELD_ROWS = 1_000_000
_SAMPLE_KEY = "sample"


def ready_nodes(plan: Plan) -> list[int]:
    """The unfitted nodes that have no unfitted node before them."""
    unfitted = plan.training.statistics
    waiting: set[int] = set()
    for index, node in enumerate(plan.nodes):
        if any(arg in waiting or arg in unfitted for arg in node.args):
            waiting.add(index)
    return [index for index in unfitted if index not in waiting]


def reads_labels(plan: Plan) -> bool:
    """Whether an unfitted node's statistic does."""
    statistics = plan.training.statistics.values()
    return LABEL_FEED in expr.feed_names(wanted for statistic in statistics for wanted in statistic.of)


def fit_ready_nodes(
    plan: Plan, dataset: Dataset, survey: Survey, beam: Beam, number: int, sampler: Sampler | None = None
) -> tuple[Plan, pa.Table | None]:
    """The plan with its `ready_nodes` fitted, and the rows that a `sampler` has drawn in the same pass.

    `number` counts a plan's passes, each of which keeps its summaries apart.
    """
    statistics = {index: plan.training.statistics[index] for index in ready_nodes(plan)}
    feeds = _feed_identities(plan)
    work = _Pass(
        plan_folder=plan.share(beam.scratch),
        nodes=[_Gathered.of(index, statistic, feeds) for index, statistic in statistics.items()],
        columns=dataset.columns([plan.label.column, *plan.group_columns, *plan.columns]),
        shares=min(_MOST_SHARES, math.ceil(survey.rows("train") / _ROWS_PER_SHARE)),
        sampler=sampler,
        store=survey.parts.store("fitting", _VERSION, plan.label.column, number, *LabelColumn.of(plan.label).reading),
    )
    key_count = len(statistics) + (1 if sampler else 0)
    tasks = as_tasks(survey.train_parts)
    read_by_task, uris = beam.shuffle("fitting", tasks, work.summarise, work.merge, keys=key_count)
    survey.parts.record_reads(chain.from_iterable(read_by_task))

    sample = _read_table(uris.pop(_SAMPLE_KEY)) if sampler else None
    uris_by_node = defaultdict(list)
    for key in sorted(uris):
        uris_by_node[_node_of(key)].append(uris[key])
    states = {}
    for index, statistic in statistics.items():
        shares = [_read_table(uri) for uri in uris_by_node[index]]
        summary = shares[0] if len(shares) == 1 else statistic.finish(pa.concat_tables(shares))
        states[index] = plan.nodes[index].op.fit(summary)
    return plan.with_states(states), sample


def _feed_identities(plan: Plan) -> dict[str, Any]:
    """Plain data about what each feed makes of a part's rows."""
    of_inputs = {input.name: input.model_dump(mode="json", exclude={"name"}) for input in plan.inputs}
    draws = [DRAW_FEED, *plan.group_columns] if plan.group_columns else DRAW_FEED
    return of_inputs | {LABEL_FEED: plan.label.model_dump(mode="json"), DRAW_FEED: draws}


@dataclass(frozen=True)
class _Gathered:
    """A node whose statistic the pass gathers."""

    index: int
    statistic_name: str
    uses_places: bool
    """Whether it reads the rows' draws, which come from their places in the split."""

    @classmethod
    def of(cls, index: int, statistic: Statistic, feeds: Mapping[str, Any]) -> "_Gathered":
        try:
            name = digest(identity_of(statistic, feeds))
        except UnnameableError:
            name = uuid.uuid4().hex  # So it is never reused.
        return cls(index, name, DRAW_FEED in expr.feed_names(statistic.of))

    def name_in(self, part: Part) -> str:
        """That under which the part's summary is kept."""
        return f"{self.statistic_name} from row {part.chunk.first_row}" if self.uses_places else self.statistic_name


@dataclass(frozen=True)
class _Pass:
    """The two halves of the shuffle. It travels to the workers."""

    plan_folder: str
    nodes: list[_Gathered]
    columns: pa.Schema
    """The label, and all that the plan reads."""
    shares: int
    sampler: Sampler | None
    store: SummaryStore

    def summarise(self, task: list[Part], emit: Emit) -> list[str]:
        """Emit the summaries of a task's parts, merged as far as memory allows. Returns the names of those it read."""
        plan = load(self.plan_folder)
        read = []
        held: dict[int, pa.Table] = {}
        for place, part in enumerate(task, 1):
            summaries, was_read = self._summaries_of(plan, part)
            if was_read:
                read.append(part.name)
            if self.sampler:
                emit(_SAMPLE_KEY, self.sampler.draw(plan, summaries[self.sampler.name(plan)]))
            for node in self.nodes:
                statistic = plan.training.statistics[node.index]
                summary = summaries[node.name_in(part)]
                if node.index in held:
                    summary = statistic.merge(pa.concat_tables([held.pop(node.index), summary]))
                if place < len(task) and len(summary) <= _MOST_HELD_ROWS // len(self.nodes):
                    held[node.index] = summary
                    continue
                for share, piece in statistic.cut(summary, self.shares):
                    emit(_key(node.index, share), piece)
        return read

    def _summaries_of(self, plan: Plan, part: Part) -> tuple[Summaries, bool]:
        """All that the pass needs of a part, and whether the part had to be read for some of it."""
        earlier = self.store.load(part)
        kept = {}
        missing = {}
        for node in self.nodes:
            name = node.name_in(part)
            if name in earlier:
                kept[name] = earlier[name]
            else:
                missing[name] = plan.training.statistics[node.index]
        sampler = None
        if self.sampler:
            name = self.sampler.name(plan)
            if name in earlier and self.sampler.can_draw_from(earlier[name]):
                kept[name] = earlier[name]
            else:
                sampler = self.sampler
        if not missing and not sampler:
            return kept, False

        columns = self.columns if sampler else self._columns_for(missing.values(), plan)
        table = labelled_rows(part.chunk, columns, plan.label)
        feeds = plan.feeds(table, part.chunk.first_row)
        gathered = {name: statistic.summarise(*arrow.run(statistic.of, feeds)) for name, statistic in missing.items()}
        if sampler:
            gathered[sampler.name(plan)] = sampler.candidates(plan, part, table)
        if is_worth_keeping(gathered, table):
            self.store.save(part, kept | gathered)
        return kept | gathered, True

    def _columns_for(self, statistics: Iterable[Statistic], plan: Plan) -> pa.Schema:
        feeds = set(expr.feed_names(wanted for statistic in statistics for wanted in statistic.of))
        names = {plan.label.column, *plan.group_columns}
        names |= {input.column for input in plan.inputs if input.name in feeds}
        return pa.schema(field for field in self.columns if field.name in names)

    def merge(self, key: str, tables: Iterator[pa.Table]) -> str:
        """Merge all that was emitted under a key into a file, and return its URI."""
        if key == _SAMPLE_KEY:
            finished = pa.concat_tables(tables).combine_chunks()
        else:
            statistic = load(self.plan_folder).training.statistics[_node_of(key)]
            finished = statistic.finish(_merge_all(statistic, tables))
        uri = files.join(self.plan_folder, f"{key}.arrows")
        with files.open_to_write(uri) as sink, pa.ipc.new_stream(sink, finished.schema) as writer:
            writer.write_table(finished)
        return uri


def _key(node: int, share: int) -> str:
    return f"{node}-{share:04d}"


def _node_of(key: str) -> int:
    node, _ = key.split("-")
    return int(node)


def _merge_all(statistic: Statistic, summaries: Iterable[pa.Table]) -> pa.Table:
    """Merges whenever what is held has doubled, so memory follows the merged size and time stays linear."""
    held: list[pa.Table] = []
    held_rows = 0
    limit = _MOST_HELD_ROWS
    for summary in summaries:
        held.append(summary)
        held_rows += len(summary)
        if held_rows > limit:
            held = [statistic.merge(pa.concat_tables(held))]
            held_rows = len(held[0])
            limit = max(limit, 2 * held_rows)
    return statistic.merge(pa.concat_tables(held))


def _read_table(uri: str) -> pa.Table:
    return pa.ipc.open_stream(files.read(uri)).read_all()
