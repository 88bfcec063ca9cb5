"""The few tasks that are left of a step run in plain threads, and give what Beam gives."""

import pyarrow as pa
import pytest

from shardline.compute.beam import Beam
from shardline.errors import InputError
from shardline.spec.beam import BeamSettings


def scatter(number, emit):
    if number < 0:
        raise InputError(f"{number} is negative")
    emit("odd" if number % 2 else "even", pa.table({"n": [number]}))
    return number * 10


def gather(key, tables):
    return [table["n"][0].as_py() for table in tables]


@pytest.mark.parametrize("in_threads", [False, True])
def test_a_shuffle_keeps_its_order_and_raises_the_first_failure(in_threads, tmp_path):
    beam = Beam(BeamSettings(workers=3), str(tmp_path), in_threads)
    assert beam.shuffle("s", [5, 2, 1, 4], scatter, gather) == ([50, 20, 10, 40], {"even": [2, 4], "odd": [5, 1]})
    assert beam.map("m", [3, -1], abs) == [3, 1]
    with pytest.raises(InputError, match="-2 is negative"):
        beam.shuffle("s", [1, -2, -3], scatter, gather)


@pytest.mark.parametrize(
    ("settings", "left", "total", "expected"),
    [
        ({}, 1, 30, True),
        ({}, 20, 30, False),
        ({}, 3, 3, False),
        ({"runner": "FlinkRunner"}, 1, 30, False),
        ({"options": {"direct_running_mode": "multi_processing"}}, 1, 30, False),
    ],
)
def test_only_a_few_leftovers_of_a_plain_local_run_do_without_beam(settings, left, total, expected):
    assert Beam(BeamSettings(**settings), "scratch").for_leftovers(left, total).in_threads == expected
