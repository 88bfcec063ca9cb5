"""What must hold for either framework when processes are killed."""

import json
import os
import signal
from contextlib import ExitStack

from support.training import Gate, Trained, assert_gone, held_settings, launcher, train, write_shards


def survives(folder, framework, workers, victims, shards=None, tolerance=0, **more):
    """Kill each victim in turn, a worker's number or "launcher". Returns where training resumed."""
    shards = shards or write_shards(folder, [700, 500])
    settings = held_settings(framework, workers=workers, **more)
    undisturbed, gate = train(shards, folder / "undisturbed", **settings), Gate(folder / "gate")
    with ExitStack() as stack:

        def start():
            process = launcher(shards, folder / "root", settings, env=os.environ | {"GATE": gate.uri})
            stack.enter_context(process)
            stack.callback(lambda: process.poll() is None and process.kill())
            return process

        step = start()
        for turn, victim in enumerate(victims, 1):
            pids = gate.held(workers, lambda: step.poll() is None)  # noqa: B023 (called at once)
            if turn == len(victims):
                gate.open()
            os.kill(step.pid if victim == "launcher" else pids[victim], signal.SIGKILL)
            assert_gone(pids)
            if victim == "launcher":
                step = start()
        out, err = step.communicate(timeout=600)

    assert step.returncode == 0, err
    resumed = Trained(json.loads(out)["steps"]["train"]["uri"])
    resumed.assert_like(undisturbed, tolerance)
    resumed.assert_equal_on(workers)
    assert not list((folder / "root/_checkpoints").iterdir())
    return [(place["epoch"], place["step"]) for place in resumed.history["resumed"]]


def fails_when_a_worker_freezes(folder, framework, stall_timeout):
    shards, gate = write_shards(folder, [1200]), Gate(folder / "gate")
    settings = held_settings(framework, workers=2, restarts=0, stall_timeout=stall_timeout)
    with launcher(shards, folder / "root", settings, env=os.environ | {"GATE": gate.uri}) as step:
        pids = gate.held(2, lambda: step.poll() is None)
        os.kill(pids[1], signal.SIGSTOP)
        _, err = step.communicate(timeout=600)
    assert step.returncode == 1
    assert "a rerun resumes from the last checkpoint" in err, err
    assert list((folder / "root").glob("_checkpoints/*/checkpoint.npz"))
    assert_gone(pids)
    return err
