"""One pass over the train split, on Beam. It gathers the statistics of all nodes that wait for no other.

Each part's summaries are kept. A part is read only for the statistics of which none was kept.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

import pyarrow as pa

from shardline.compute.beam import Beam, Emit
from shardline.compute.dataset import Dataset, as_tasks
from shardline.compute.parts import Kept, Part, SummaryStore
from shardline.features import part_statistics
from shardline.features.part_statistics import ReadyNode, ready_nodes
from shardline.features.plan import Plan, load
from shardline.features.sampling import Sampler
from shardline.features.survey import Survey, labelled_rows
from shardline.ops.base import LABEL_FEED
from shardline.store import files
from shardline.tasks.label_column import LabelColumn
from shardline.tensors import expr
from shardline.tensors.statistics import Statistic

# A column's counts are cut into one share for this many rows, so no worker holds more distinct values than that.
_ROWS_PER_SHARE = 2_000_000
_MOST_SHARES = 256
# How many rows of summaries a worker holds before it merges them or passes them on.
_MOST_HELD_ROWS = 1_000_000
_SAMPLE_KEY = "sample"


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
    nodes = ready_nodes(plan)
    work = _Pass(
        plan_folder=plan.share(beam.scratch),
        nodes=nodes,
        columns=dataset.columns([plan.label.column, *plan.group_columns, *plan.columns]),
        shares=min(_MOST_SHARES, math.ceil(survey.rows("train") / _ROWS_PER_SHARE)),
        sampler=sampler,
        store=part_statistics.store_of_pass(number, LabelColumn.of(plan.label), survey.parts.attempt),
    )
    key_count = len(nodes) + (1 if sampler else 0)
    tasks = as_tasks(survey.train_parts)
    new_by_task, uris = beam.shuffle("fitting", tasks, work.summarise, work.merge, keys=key_count)
    survey.parts.record_new(chain.from_iterable(new_by_task))

    sample = _read_table(uris.pop(_SAMPLE_KEY)) if sampler else None
    uris_by_node = defaultdict(list)
    for key in sorted(uris):
        uris_by_node[_node_of(key)].append(uris[key])
    states = {}
    for node in nodes:
        statistic = plan.training.statistics[node.index]
        shares = files.concurrently(_read_table, uris_by_node[node.index])
        summary = shares[0] if len(shares) == 1 else statistic.finish(pa.concat_tables(shares))
        states[node.index] = plan.nodes[node.index].op.fit(summary)
    return plan.with_states(states), sample


@dataclass(frozen=True)
class _Pass:
    """The two halves of the shuffle. It travels to the workers."""

    plan_folder: str
    nodes: list[ReadyNode]
    columns: pa.Schema
    """The label, and all that the plan reads."""
    shares: int
    sampler: Sampler | None
    store: SummaryStore

    def summarise(self, task: list[Part], emit: Emit) -> list[str]:
        """Emit the summaries of a task's parts, merged as far as memory allows. Returns the names of the new ones."""
        plan = load(self.plan_folder)
        new = []
        held: dict[int, pa.Table] = {}
        for place, part in enumerate(task, 1):
            summaries, is_reused = self._summaries_of(plan, part)
            if not is_reused:
                new.append(part.name)
            if self.sampler:
                emit(_SAMPLE_KEY, self.sampler.draw(summaries[self.sampler.name]))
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
        return new

    def _summaries_of(self, plan: Plan, part: Part) -> Kept:
        """All that the pass needs of a part, which is read only for what was not kept."""
        earlier, is_reused = self.store.load(part)
        names = [node.name_in(part) for node in self.nodes]
        kept = {name: earlier[name] for name in names if name in earlier}
        missing = [node for node in self.nodes if node.name_in(part) not in earlier]
        sampler = self.sampler
        if sampler and sampler.name in earlier and sampler.can_draw_from(earlier[sampler.name]):
            kept[sampler.name] = earlier[sampler.name]
            sampler = None
        if not missing and not sampler:
            return Kept(kept, is_reused)

        needed = part_statistics.columns_for(missing, plan)
        columns = pa.schema(field for field in self.columns if sampler or field.name in needed)
        labelled = labelled_rows(part.chunk, columns, plan.label)
        summaries = part_statistics.summarise(plan, missing, sampler, part, labelled, self.store, kept)
        return Kept(summaries, is_reused=False)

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
