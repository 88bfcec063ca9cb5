"""Runs that are killed, interrupted or doubled."""

import copy
import json
import os
import signal
import time
from contextlib import ExitStack

import pytest
from support.data import customers, write_csv
from support.faults import Night, Result, moment
from support.programs import wait_until

from shardline.steps.table import STEPS


@pytest.mark.parametrize("seed", range(7))
@pytest.mark.parametrize("step", STEPS)
def test_kill_9(night, clean, operations, step, seed):
    with night.started(hold_at=moment(operations, step, seed)) as process:
        night.held(process)
        process.kill()
    night.recovers(clean)


def interrupt(process, how):
    """A terminal signals the whole group, and an orchestrator only the process that it started."""
    asked = time.monotonic()
    (os.killpg if how == signal.SIGINT else os.kill)(process.pid, how)
    os.killpg(process.pid, signal.SIGCONT)
    _, err = process.communicate(timeout=60)
    assert time.monotonic() - asked < 5
    assert process.returncode == 128 + how
    assert "Traceback" not in err, err


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM], ids=lambda how: how.name)
@pytest.mark.parametrize("step", STEPS)
def test_a_signal(night, clean, operations, step, how):
    with night.started(hold_at=moment(operations, step, how)) as process:
        night.held(process)
        interrupt(process, how)
    night.recovers(clean)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM], ids=lambda how: how.name)
def test_a_signal_stops_work_that_would_take_long(tmp_path, how):
    night = Night(tmp_path, source="work/source")
    text = write_csv(customers(200_000), tmp_path / "work/source/0.csv").read_bytes()
    for day in range(1, 400):
        os.link(tmp_path / "work/source/0.csv", tmp_path / f"work/source/more-{day}.csv")
    assert len(text) * 400 > 4e9
    with night.started() as process:
        wait_until(lambda: night.finished_work()[1], "a partition to land")
        interrupt(process, how)

    (tmp_path / "second").mkdir()
    night = Night(tmp_path / "second", train={"epochs": 10**6, "patience": 10**6, "workers": 2})
    with night.started() as process:
        wait_until(lambda: any(night.folder.glob("work/root/_checkpoints/*/checkpoint.npz")), "an epoch to end")
        assert len(night.processes()) == 3
        interrupt(process, how)


@pytest.mark.parametrize("step", STEPS)
def test_two_runs_at_once(night, clean, operations, step):
    """One is overtaken in the middle of a step, and then both race to the end."""
    with ExitStack() as stack:
        first = stack.enter_context(night.started(hold_at=moment(operations, step, "race")))
        held, twin = night.held(first), copy.copy(night)
        twin.mark += "-twin"
        second = stack.enter_context(twin.started())
        wait_until(lambda: step in night.finished_work()[0], "the second run to overtake")
        held.resume()
        outputs = [process.communicate(timeout=300) for process in (first, second)]
    assert (first.returncode, second.returncode) == (0, 0), outputs
    one, other = (json.loads(out)["steps"] for out, _ in outputs)
    assert Result.of(one) == Result.of(other) == clean
    assert one["export"]["uri"] == other["export"]["uri"]
    night.recovers(clean)
