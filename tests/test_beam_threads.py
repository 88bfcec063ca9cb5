"""Plain threads give what Beam gives."""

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


@pytest.mark.parametrize("options", [{}, {"direct_num_workers": "3"}], ids=["threads", "beam"])
def test_a_shuffle_keeps_its_order_and_raises_the_first_failure(options, tmp_path):
    beam = Beam(BeamSettings(workers=3, options=options), str(tmp_path))
    assert beam.shuffle("s", [5, 2, 1, 4], scatter, gather) == ([50, 20, 10, 40], {"even": [2, 4], "odd": [5, 1]})
    assert beam.map("m", [3, -1], abs) == [3, 1]
    with pytest.raises(InputError, match="-2 is negative"):
        beam.shuffle("s", [1, -2, -3], scatter, gather)


@pytest.mark.slow
def test_the_local_runner_may_start_processes(tmp_path):
    settings = BeamSettings(workers=1, options={"direct_running_mode": "multi_processing"})
    assert Beam(settings, str(tmp_path)).map("m", [3, -1], abs) == [3, 1]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, True),
        ({"workers": 2}, True),
        ({"runner": "FlinkRunner"}, False),
        ({"options": {"direct_running_mode": "multi_processing"}}, False),
    ],
)
def test_only_the_local_runner_with_no_options_does_without_beam(settings, expected):
    assert BeamSettings(**settings).in_threads == expected
