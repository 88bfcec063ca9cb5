"""A pass over the groups of a label that has them. It counts them, and refuses those that cannot be used.

A group's rows may lie in any files, so they are first brought together through a shuffle.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from shardline.compute import arrays
from shardline.compute.beam import Beam, Emit
from shardline.compute.dataset import Chunk, Dataset
from shardline.errors import SettingError
from shardline.features.survey import labelled_rows
from shardline.spec.split import SPLITS
from shardline.tasks import groups
from shardline.tasks.base import task_of
from shardline.tasks.label import Label
from shardline.tasks.truth import Truth
from shardline.tensors import inputs
from shardline.tensors.backends.arrow import Array
from shardline.wording import counted

_KEY = ("label", "group")
_ROWS_PER_BUCKET = 2_000_000

_Summary = dict[str, Any]
"""Plain data about the groups of one bucket, which Beam can carry."""


@dataclass(frozen=True)
class _Pass:
    label: Label
    weight: str | None
    columns: pa.Schema
    buckets: int

    def scatter(self, chunk: Chunk, emit: Emit) -> int:
        """Send each labelled row to its group's bucket. Returns how many have no group."""
        task = task_of(self.label)
        table = labelled_rows(chunk, self.columns, self.label)
        rows = {
            "group": groups.of_rows(table, task.grouped_by),
            "split": np.full(len(table), SPLITS.index(chunk.split), np.int8),
            "label": task.encode(arrays.whole(table[self.label.column])),
        }
        if self.weight:
            rows["weight"] = inputs.as_numbers(table[self.weight])
        narrow = pa.table(rows)
        for bucket, picked in enumerate(groups.dealt(rows["group"], self.buckets)):
            if len(picked):
                emit(str(bucket), narrow.take(picked))
        return int(groups.is_missing(table, task.grouped_by).sum())

    def gather(self, bucket: str, pieces: Iterator[pa.Table]) -> _Summary:
        table = pa.concat_tables(pieces)
        rows = {name: table[name].to_numpy() for name in table.column_names}
        distinct, first_rows, group_of_row, sizes = np.unique(
            rows["group"], return_index=True, return_inverse=True, return_counts=True
        )

        def groups_that_differ_in(values: Array) -> _Summary:
            differing = np.unique(group_of_row[values != values[first_rows][group_of_row]])
            return {"count": len(differing), "examples": distinct[differing[:1]].tolist()}

        is_measurable = task_of(self.label).is_measurable(Truth(rows["label"], groups=rows["group"]))[first_rows]
        is_useful = is_measurable & (rows["weight"][first_rows] > 0) if self.weight else is_measurable
        split_of_group = np.array(SPLITS)[rows["split"][first_rows]]
        return {
            "groups": Counter(split_of_group.tolist()),
            "useful": Counter(split_of_group[is_useful].tolist()),
            "unmeasurable": int((~is_measurable).sum()),
            "largest": int(sizes.max()),
            "cut": groups_that_differ_in(rows["split"]),
            "uneven": groups_that_differ_in(rows.get("weight", rows["group"])),
        }


def survey_groups(dataset: Dataset, label: Label, weight: str | None, beam: Beam) -> str:
    """A notice about the groups, if they can be used."""
    task = task_of(label)
    chunks = [chunk for split in SPLITS for chunk in dataset.chunks(split)]
    columns = dataset.columns([name for name in (label.column, weight, *task.grouped_by) if name])
    work = _Pass(label, weight, columns, math.ceil(sum(chunk.rows for chunk in chunks) / _ROWS_PER_BUCKET))
    missing, by_bucket = beam.shuffle("reading groups", chunks, work.scatter, work.gather, keys=work.buckets)
    summaries = [by_bucket[bucket] for bucket in sorted(by_bucket)]

    _check_present(task.grouped_by, sum(missing))
    _check_whole(dataset, task.grouped_by, summaries)
    _check_weights(dataset, task.grouped_by, weight, summaries)
    by_split = sum((Counter(summary["groups"]) for summary in summaries), Counter())
    useful = sum((Counter(summary["useful"]) for summary in summaries), Counter())
    for split in ("train", "validation"):
        if by_split[split] and not useful[split]:
            why = f"{task.unmeasurable_groups}, or a weight of 0" if weight else task.unmeasurable_groups
            problem = f"every one of the {counted(by_split[split], 'group')} in the {split} split has {why}"
            raise SettingError(_KEY, f"{problem}; name a column that the rows to be put in order share")

    largest = max(summary["largest"] for summary in summaries)
    notice = f"found {counted(by_split.total(), 'group')} of up to {counted(largest, 'row')}"
    unmeasurable = sum(summary["unmeasurable"] for summary in summaries)
    if not unmeasurable:
        return notice
    return f"{notice}; the {unmeasurable:,} with {task.unmeasurable_groups} count in no loss or metric"


def _check_present(columns: Sequence[str], missing: int) -> None:
    if missing:
        problem = f"{' or '.join(map(repr, columns))} is missing in {counted(missing, 'labelled row')}"
        remedy = "mend it with `source.derive`, or leave those rows out with `source.where`"
        raise SettingError(_KEY, f"{problem}; {remedy}")


def _check_whole(dataset: Dataset, columns: Sequence[str], summaries: Sequence[_Summary]) -> None:
    cut = _described(dataset, columns, [summary["cut"] for summary in summaries])
    if cut:
        remedy = "split by a value that a group's rows share, or add a column such as the day to `label.group`"
        raise SettingError(("split",), f"cuts {cut}, and a group must lie in one split; {remedy}")


def _check_weights(dataset: Dataset, columns: Sequence[str], weight: str | None, summaries: Sequence[_Summary]) -> None:
    uneven = _described(dataset, columns, [summary["uneven"] for summary in summaries])
    if uneven:
        remedy = "a weight counts for the whole group, so give all its rows the same"
        raise SettingError(("label", "weight"), f"{weight!r} differs between the rows of {uneven}; {remedy}")


def _described(dataset: Dataset, columns: Sequence[str], faults: Sequence[_Summary]) -> str | None:
    """How many groups have a fault, and the values of one. None if no group has it."""
    examples = [group for fault in faults for group in fault["examples"]]
    if not examples:
        return None
    tables = (table for split in SPLITS for table in dataset.tables(split, columns))
    matches = (table.filter(groups.of_rows(table, columns) == examples[0]) for table in tables)
    rows = next(match for match in matches if len(match))
    values = ", ".join(f"{column} {str(rows[column][0])!r}" for column in columns)
    return f"{counted(sum(fault['count'] for fault in faults), 'group')}, such as {values}"
