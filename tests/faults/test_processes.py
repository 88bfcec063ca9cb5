"""Runs that are killed, interrupted or doubled."""

import copy
import json
import os
import signal
import time
from contextlib import ExitStack
from itertools import cycle

import pytest
from support.data import customers, write_csv
from support.faults import Night, assert_right, moment
from support.programs import wait_until

from shardline.steps import table

# The job has no joins. test_joins.py strikes one that has.
STEPS = [step for step in table.STEPS if step not in ("join", "monitor")]

# More for the steps that have more file operations.
KILLS = dict.fromkeys(STEPS, 3) | {"ingest": 14, "validate": 6, "transform": 14, "publish": 6, "predict": 8}


@pytest.mark.parametrize(("step", "seed"), [(step, seed) for step in STEPS for seed in range(KILLS[step])])
def test_kill_9(tmp_path, clean, operations, step, seed):
    night = Night(tmp_path, struck=step)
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


@pytest.mark.parametrize(("step", "how"), list(zip(STEPS, cycle([signal.SIGINT, signal.SIGTERM]))))
def test_a_signal(tmp_path, clean, operations, step, how):
    night = Night(tmp_path, struck=step)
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
        assert len(night.processes()) == 4  # The run, its two workers, and the process that one is a fork of.
        interrupt(process, how)


@pytest.mark.parametrize("step", STEPS)
def test_two_runs_at_once(tmp_path, clean, operations, step):
    """One is overtaken in the middle of a step, and then both race to the end."""
    night = Night(tmp_path, struck=step)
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
    assert_right(one, clean)
    assert {name: each["uri"] for name, each in one.items()} == {name: each["uri"] for name, each in other.items()}
    night.recovers(clean)
