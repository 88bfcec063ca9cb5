"""Fitting a plan on the train split, on Beam. Ops that do not wait for each other share one pass."""

import math
import uuid
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from shardline.compute import arrays
from shardline.compute.beam import Beam, Emit
from shardline.compute.dataset import Chunk, Dataset, as_tasks
from shardline.errors import SettingError
from shardline.features import crowding, plan, weights
from shardline.features.design import Design
from shardline.features.plan import Plan
from shardline.features.sampling import Sampler
from shardline.features.schema import Label
from shardline.spec.features import LabelSettings
from shardline.spec.split import SPLITS
from shardline.store import files
from shardline.tasks import labels
from shardline.tensors import expr
from shardline.tensors.backends import arrow
from shardline.tensors.statistics import Statistic

# A column's counts are spread over one worker for this many rows, so none holds more distinct values than that.
_ROWS_PER_SHARE = 2_000_000
_MOST_SHARES = 256
_MERGE_AT = 1_000_000
_SAMPLE = "sample"
_MOST_NAMED = 10


@dataclass(frozen=True)
class Survey:
    """What one light pass over all splits finds: the label, and how long lists are."""

    label: Label
    chunks: dict[str, list[Chunk]]
    """By split, with `first_row` and `rows` counting only the labelled rows."""
    longest: dict[str, int]
    """For each list column, its longest list in the train split."""
    nullable: set[str]
    """Those of the columns looked at that have a missing value."""
    warnings: list[str]
    """About the label."""

    def rows(self, split: str) -> int:
        return sum(chunk.rows for chunk in self.chunks[split])


@dataclass(frozen=True)
class Fitted:
    plan: Plan
    notices: list[str]
    warnings: list[str]
    sample: pa.Table | None = None
    """Train rows drawn at random, with the label and the plan's columns. None for a plan that was fitted earlier."""


def survey(dataset: Dataset, settings: LabelSettings, beam: Beam, also: Sequence[str] = ()) -> Survey:
    lists = [field.name for field in dataset.schema if pa.types.is_list(field.type)]
    chunks = [chunk for split in SPLITS for chunk in dataset.chunks(split)]
    weight = [settings.weight] if settings.weight else []
    work = partial(_survey_chunk, settings, dataset.columns([settings.column, *weight, *lists, *also]))
    found = beam.map("reading labels", chunks, work)
    if settings.weight:
        weights.check_values(settings.weight, [one["weights"] for one in found])
    by_split = {
        split: [one for chunk, one in zip(chunks, found, strict=True) if chunk.split == split] for split in SPLITS
    }
    label, warnings = labels.fit(settings, dataset.schema.field(settings.column).type, by_split)
    return Survey(
        label,
        {split: list(_recounted(dataset.chunks(split), by_split[split])) for split in SPLITS},
        {name: max(one["longest"][name] for one in by_split["train"]) for name in lists},
        {name for one in found for name in one["nullable"]},
        warnings,
    )


def _recounted(chunks: list[Chunk], found: list[dict[str, Any]]) -> Iterator[Chunk]:
    first_row = 0
    for chunk, one in zip(chunks, found, strict=True):
        yield replace(chunk, first_row=first_row, rows=one["rows"])
        first_row += one["rows"]


def _survey_chunk(settings: LabelSettings, columns: pa.Schema, chunk: Chunk) -> dict[str, Any]:
    table = chunk.read(columns)
    lists = [field.name for field in columns if pa.types.is_list(field.type)]
    values, weight = arrays.whole(table[settings.column]), settings.weight
    return labels.summarise(values, settings) | {
        "weights": weight and weights.summarise(arrays.whole(table[weight]), labels.is_labelled(values)),
        "longest": {name: pc.max(pc.list_value_length(table[name])).as_py() or 0 for name in lists},
        "nullable": [name for name in columns.names[1:] if table[name].null_count],
    }


def fit(design: Design, dataset: Dataset, found: Survey, max_list_length: int, beam: Beam) -> Fitted:
    """The plan is not yet pruned."""
    notices, inputs = list(design.notices), []
    for input in design.plan.inputs:
        if input.padded:
            longest = found.longest[input.column]
            input = input.model_copy(update={"shape": (max(1, min(longest, max_list_length)),)})
            if longest > max_list_length:
                notices.append(
                    f"lists in {input.column!r} have up to {longest:,} items, and are cut at {max_list_length:,}"
                    " (`features.max_list_length`)"
                )
        inputs.append(input)
    fitted = design.plan.changed(inputs=inputs)
    fitted, sample = _fit_ready_nodes(fitted, dataset, found, beam, Sampler.of(fitted, found.rows("train")))
    assert sample is not None
    fitted, added = crowding.with_spread_features(fitted, sample, set(dataset.schema.names))
    notices += added
    while fitted.training.statistics:
        fitted, _ = _fit_ready_nodes(fitted, dataset, found, beam)

    rows, features = found.rows("train"), dict(fitted.features)
    for name, node in design.unless_complete.items():
        if _state(fitted, node)["count"] in (0, rows):
            del features[name]
    for name, node in design.unless_identifier.items():
        state = _state(fitted, node)
        if state["count"] >= 20 and state["distinct"] >= 0.95 * state["count"]:
            del features[name]
            notices.append(f"left out {name!r}: its values hardly ever repeat, like an identifier's")
    if not features and not design.module_args:
        raise SettingError(("features",), "no column is left to be a feature: " + "; ".join(notices))
    fitted = fitted.changed(features=features)
    kept = fitted.pruned()
    states = [(repr(node.key[2]), node.state) for node in kept.nodes if node.state]
    empty = dict.fromkeys(name for name, state in states if state.get("count") == 0)
    constant = dict.fromkeys(name for name, state in states if state.get("constant") and name not in empty)
    notices += [f"{name} has one value throughout the train split" for name in constant]
    warnings = [f"{_subject(list(empty))} has no value in the train split"] if empty else []
    return Fitted(fitted, list(dict.fromkeys(notices)), [*warnings, *crowding.warnings(kept, sample)], sample)


def _subject(names: list[str]) -> str:
    """The subject of a sentence in the singular, however many names there are."""
    if len(names) == 1:
        return names[0]
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return f"each of {', '.join(names[:_MOST_NAMED])}{more}"


def share(fitted: Plan, beam: Beam) -> str:
    """Put a plan where workers can `plan.load` it."""
    folder = files.join(beam.scratch, uuid.uuid4().hex)
    for path, content in fitted.files():
        files.write(files.join(folder, path), content)
    return folder


def labelled_rows(chunk: Chunk, columns: pa.Schema, label: str) -> pa.Table:
    table = chunk.read(columns)
    labelled = labels.is_labelled(arrays.whole(table[label]))
    return table if labelled.all() else table.filter(labelled)


def _state(fitted: Plan, node: int) -> dict[str, Any]:
    return fitted.nodes[node].state or {}


def _ready(partly: Plan) -> list[int]:
    """The unfitted nodes that have no unfitted node before them."""
    waiting: set[int] = set()
    for index, node in enumerate(partly.nodes):
        if any(arg in waiting or arg in partly.training.statistics for arg in node.args):
            waiting.add(index)
    return [index for index in partly.training.statistics if index not in waiting]


def _fit_ready_nodes(
    partly: Plan, dataset: Dataset, found: Survey, beam: Beam, sampler: Sampler | None = None
) -> tuple[Plan, pa.Table | None]:
    """One pass over the train split. It also gives the rows that a `sampler` draws."""
    ready = _ready(partly)
    statistics = {index: partly.training.statistics[index] for index in ready}
    needed = expr.ordered(part for statistic in statistics.values() for part in statistic.of)
    fed = {part.attrs["name"] for part in needed if part.primitive == "feed"}
    columns = [input.column for input in partly.inputs if input.name in fed or sampler]
    shares = min(_MOST_SHARES, math.ceil(found.rows("train") / _ROWS_PER_SHARE))
    one_pass = _Pass(share(partly, beam), ready, dataset.columns([partly.label.column, *columns]), shares, sampler)

    tasks = as_tasks(found.chunks["train"])
    _, merged = beam.shuffle("fitting", tasks, one_pass.summarise, one_pass.merge, keys=len(ready) + bool(sampler))

    shares_by_node: dict[str, list[str]] = {}
    for key in sorted(merged):
        shares_by_node.setdefault(key.partition("-")[0], []).append(merged[key])
    nodes = list(partly.nodes)
    for index, statistic in statistics.items():
        parts = [_read(uri) for uri in shares_by_node[str(index)]]
        summary = statistic.finish(pa.concat_tables(parts)) if parts[1:] else parts[0]
        nodes[index] = nodes[index].model_copy(update={"state": partly.training.ops[index].fit(summary)})
    return partly.changed(nodes=nodes), _read(merged[_SAMPLE]) if sampler else None


@dataclass(frozen=True)
class _Pass:
    plan_folder: str
    nodes: list[int]
    columns: pa.Schema
    shares: int
    sampler: Sampler | None

    def summarise(self, task: list[Chunk], emit: Emit) -> None:
        partly = plan.load(self.plan_folder)
        held: dict[int, list[pa.Table]] = {index: [] for index in self.nodes}
        for place, chunk in enumerate(task, 1):
            table = labelled_rows(chunk, self.columns, partly.label.column)
            if self.sampler:
                # The cast drops the text's dictionaries, which hold the values of the whole chunk.
                emit(_SAMPLE, self.sampler.draw(partly, table, chunk.first_row).cast(self.columns))
            feeds = partly.feeds(table, chunk.first_row)
            for index, summaries in held.items():
                statistic = partly.training.statistics[index]
                summaries.append(statistic.summarise(*arrow.run(statistic.of, feeds)))
                if summaries[1:]:
                    summaries[:] = [statistic.merge(pa.concat_tables(summaries))]
                if place == len(task) or len(summaries[0]) > _MERGE_AT // len(held):
                    for share, part in statistic.spread(summaries.pop(), self.shares):
                        emit(f"{index}-{share:04d}", part)

    def merge(self, key: str, summaries: Iterator[pa.Table]) -> str:
        if key == _SAMPLE:
            finished = pa.concat_tables(summaries).combine_chunks()
        else:
            statistic = plan.load(self.plan_folder).training.statistics[int(key.partition("-")[0])]
            finished = statistic.finish(_merged(statistic, summaries))
        uri = files.join(self.plan_folder, f"{key}.arrows")
        with files.open_to_write(uri) as sink, pa.ipc.new_stream(sink, finished.schema) as writer:
            writer.write_table(finished)
        return uri


def _merged(statistic: Statistic, summaries: Iterable[pa.Table]) -> pa.Table:
    """Merges whenever what is held has doubled, so memory follows the merged size and time stays linear."""
    held: list[pa.Table] = []
    rows, limit = 0, _MERGE_AT
    for summary in summaries:
        held.append(summary)
        if (rows := rows + len(summary)) > limit:
            held = [statistic.merge(pa.concat_tables(held))]
            rows, limit = len(held[0]), max(limit, 2 * len(held[0]))
    return statistic.merge(pa.concat_tables(held))


def _read(uri: str) -> pa.Table:
    return pa.ipc.open_stream(files.read(uri)).read_all()
