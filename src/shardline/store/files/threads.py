"""Making many requests to a store at once."""

import itertools
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Generic, TypeVar

A = TypeVar("A")
B = TypeVar("B")

_REQUESTS_AT_ONCE = 16
_QUICK_ITEM_SECONDS = 0.0005
_STARTING_SECONDS = 0.003


def concurrently(work: Callable[[A], B], items: Sequence[A]) -> list[B]:
    """Map in threads, for reads whose cost is the wait. Of several errors, that of the first item is raised.

    One thread works alone for as long as the items are quick. On a local disk, threads that hand Python's lock to each
    other at every system call take six times the CPU of one.
    """
    if len(items) < 2:
        return [work(item) for item in items]
    job = _Job(work, items)
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        try:
            workers = [pool.submit(job.run)]
            while not workers[0].done() and job.seconds_ahead() > 0:
                wait(workers, timeout=job.seconds_ahead())
            if not workers[0].done():
                workers += [pool.submit(job.run) for _ in range(min(len(items), _REQUESTS_AT_ONCE) - 1)]
            wait(workers)
        finally:
            job.is_cancelled = True
    if job.errors:
        raise job.errors[min(job.errors)]
    return [job.results[index] for index in range(len(items))]


class _Job(Generic[A, B]):
    """Items that any number of threads take in order."""

    def __init__(self, work: Callable[[A], B], items: Sequence[A]) -> None:
        self.results: dict[int, B] = {}
        self.errors: dict[int, BaseException] = {}
        self.is_cancelled = False
        self._work = work
        self._items = items
        self._indices = itertools.count()
        self._started = time.monotonic()

    def run(self) -> None:
        while not self.errors and not self.is_cancelled:
            index = next(self._indices)
            if index >= len(self._items):
                return
            try:
                self.results[index] = self._work(self._items[index])
            except BaseException as error:
                self.errors[index] = error

    def seconds_ahead(self) -> float:
        """How much sooner the items so far were finished than they had to be, to count as quick."""
        allowed = _STARTING_SECONDS + _QUICK_ITEM_SECONDS * len(self.results)
        return allowed - (time.monotonic() - self._started)
