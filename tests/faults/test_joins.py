"""A run is killed while it lands a join's table, or joins its parts."""

import json
import os
import signal

import pytest
from support.faults import Night, assert_right, moment, result

import shardline

JOINS = {
    "same": {"source": {"uri": "work/source", "partition_size": "64KB"}, "key": "customer_id", "columns": ["spend"]}
}


def night_with_a_join(folder):
    return Night(folder, struck="join", joins=JOINS)


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    night = night_with_a_join(tmp_path_factory.mktemp("clean"))
    with night.started() as process:
        out, err = process.communicate()
    assert process.returncode == 0, err
    return result(json.loads(out)["steps"]), night.operations()


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("folder", ["table", "join"])
def test_kill_9(tmp_path, clean, operations, folder, seed):
    night = night_with_a_join(tmp_path)
    with night.started(hold_at=moment(operations, folder, seed)) as process:
        night.held(process)
        os.killpg(process.pid, signal.SIGKILL)
    assert_right(shardline.run(night.file, until=night.until).as_json()["steps"], clean)
