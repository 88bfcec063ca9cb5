"""One pass over the train split, on Beam. It gathers the statistics of all nodes that wait for no other."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import pyarrow as pa

from shardline.compute.beam import Beam, Emit
from shardline.compute.dataset import Chunk, Dataset, as_tasks
from shardline.features.plan import Plan, load
from shardline.features.sampling import Sampler
from shardline.features.survey import Survey, labelled_rows
from shardline.store import files
from shardline.tensors import expr
from shardline.tensors.backends import arrow
from shardline.tensors.statistics import Statistic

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


def fit_ready_nodes(
    plan: Plan, dataset: Dataset, survey: Survey, beam: Beam, sampler: Sampler | None = None
) -> tuple[Plan, pa.Table | None]:
    """The plan with its `ready_nodes` fitted, and the rows that a `sampler` has drawn in the same pass."""
    statistics = {index: plan.training.statistics[index] for index in ready_nodes(plan)}
    columns = plan.columns if sampler else _columns_for(statistics.values(), plan)
    work = _Pass(
        plan_folder=plan.share(beam.scratch),
        nodes=list(statistics),
        columns=dataset.columns([plan.label.column, *columns]),
        shares=min(_MOST_SHARES, math.ceil(survey.rows("train") / _ROWS_PER_SHARE)),
        sampler=sampler,
    )
    key_count = len(statistics) + (1 if sampler else 0)
    _, uris = beam.shuffle("fitting", as_tasks(survey.chunks["train"]), work.summarise, work.merge, keys=key_count)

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


def _columns_for(statistics: Iterable[Statistic], plan: Plan) -> list[str]:
    feeds = set(expr.feed_names(wanted for statistic in statistics for wanted in statistic.of))
    return [input.column for input in plan.inputs if input.name in feeds]


@dataclass(frozen=True)
class _Pass:
    """The two halves of the shuffle. It travels to the workers."""

    plan_folder: str
    nodes: list[int]
    columns: pa.Schema
    shares: int
    sampler: Sampler | None

    def summarise(self, task: list[Chunk], emit: Emit) -> None:
        """Emit the summaries of a task's chunks, merged as far as memory allows."""
        plan = load(self.plan_folder)
        held: dict[int, pa.Table] = {}
        for place, chunk in enumerate(task, 1):
            table = labelled_rows(chunk, self.columns, plan.label.column)
            if self.sampler:
                # The cast drops the text's dictionaries, which hold the values of the whole chunk.
                emit(_SAMPLE_KEY, self.sampler.draw(plan, table, chunk.first_row).cast(self.columns))
            feeds = plan.feeds(table, chunk.first_row)
            for index in self.nodes:
                statistic = plan.training.statistics[index]
                summary = statistic.summarise(*arrow.run(statistic.of, feeds))
                if index in held:
                    summary = statistic.merge(pa.concat_tables([held.pop(index), summary]))
                if place < len(task) and len(summary) <= _MOST_HELD_ROWS // len(self.nodes):
                    held[index] = summary
                    continue
                for share, part in statistic.cut(summary, self.shares):
                    emit(_key(index, share), part)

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
