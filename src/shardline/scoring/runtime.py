"""Running a model on many rows, with every core busy on a slice of its own.

That takes less time than sharing each call out among the cores, since most of a model's operators are too small to
share. All tasks of a process hand their slices to the same threads, so a single task keeps the cores busy too.
"""

import os
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache

from shardline.compute import machine
from shardline.export.base import BatchFormat, format_named
from shardline.export.model import Model, as_array
from shardline.tensors.backends.arrow import Array, Text

_MOST_ROWS_PER_CALL = 2048
"""With more, a network's layers no longer fit in a core's cache."""
_MOST_CALLERS = 16
"""A call holds Python's lock while it takes its inputs, so more callers would wait for each other."""
_MEMORY_PER_CALLER = 350_000_000


@dataclass(frozen=True)
class _EncodedTexts:
    """A tensor of texts, of which only the slice that is asked for is written out."""

    codes: Array
    entries: Array

    def __getitem__(self, rows: slice) -> Array:
        return self.entries.take(self.codes[rows])


def start_scoring(model: Model, tensors: Mapping[str, Array | Text], rows: int) -> Iterator[dict[str, Array]]:
    """The outputs, a slice of rows at a time. The work begins at once, and the iterator waits for it."""
    scorer = model.shared_scorer(threads=machine.cores() // _callers())
    feeds = {name: _feed(model, tensor) for name, tensor in tensors.items()}
    step = min(model.rows_per_call, _MOST_ROWS_PER_CALL)

    def score_slice(start: int) -> dict[str, Array]:
        return scorer({name: feed[start : start + step] for name, feed in feeds.items()})

    return _pool().map(score_slice, range(0, rows, step))


def _feed(model: Model, tensor: Array | Text) -> Array | _EncodedTexts:
    format = format_named(model.format)
    if isinstance(tensor, Text) and isinstance(format, BatchFormat):
        return _EncodedTexts(tensor.codes, format.text_array(tensor.dictionary))
    return as_array(tensor)


@cache
def _callers() -> int:
    return max(1, min(machine.cores(), machine.memory() // _MEMORY_PER_CALLER, _MOST_CALLERS))


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_callers(), thread_name_prefix="scoring")


os.register_at_fork(after_in_child=_pool.cache_clear)  # A forked process has the pool, but none of its threads.
