"""Running the stages of a map or a shuffle in plain threads, in the order that `beam.py` wires them into a graph."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from shardline.compute.beam_tasks import BeamJob, Element


def run(job: BeamJob, tasks: Sequence[Any], workers: int) -> None:
    pool = ThreadPoolExecutor(workers)
    try:
        groups = _grouped(pool.map(job.work, [(index, [task]) for index, task in enumerate(tasks)]))
        if job.gather:
            groups = _grouped(pool.map(job.collect, groups))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # An interrupt does not wait for the tasks that are running.
    (reports,) = groups
    job.finish(reports)


def _grouped(outputs: Iterable[list[Element]]) -> list[tuple[str, list[str]]]:
    """What Beam's GroupByKey gives."""
    groups = defaultdict(list)
    for elements in outputs:
        for key, content in elements:
            groups[key].append(content)
    return list(groups.items())
