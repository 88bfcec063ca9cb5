"""A fork of the process that has imported TensorFlow must behave as a fresh process does."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from support import children

from shardline.compute import forks, process
from shardline.errors import InputError, ShardlineError

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only there are children forked")

TESTS = str(Path(__file__).parent)


def call(function, *args, library="tensorflow"):
    return process.call(function, *args, library=library)


@pytest.fixture
def sharing(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", TESTS)
    with forks.sharing_imports():
        yield


@pytest.fixture
def with_tensorflow_as(tmp_path, monkeypatch):
    """For what does not depend on the library, or needs an import that goes wrong."""

    def install(code):
        (tmp_path / "tensorflow.py").write_text(code)
        monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), TESTS]))

    return install


@pytest.mark.slow
def test_a_fork_has_the_library_and_nothing_of_an_earlier_child(sharing, capfd):
    first = call(children.describe)
    assert "keras" not in first["modules"]
    assert call(children.leave_traces) == 500**3
    later = call(children.describe, library="keras")

    assert later["parent"] == first["parent"] != os.getpid()
    assert "keras" in later["modules"]
    assert not later["modules"] & {"left_behind", "shardline.models", "shardline.training"}
    assert "LEFT_BEHIND" not in later["environment"]
    assert later["environment"]["CUDA_VISIBLE_DEVICES"] == ""
    assert later["temporary_folder"] != first["temporary_folder"]
    assert not Path(later["temporary_folder"]).exists()
    assert "noise" not in "".join(capfd.readouterr())

    # What makes forking safe, and what a new release of either library might change.
    assert not later["has_tensorflow_context"]
    assert call(children.threads_of_parent) == 1


def test_a_forks_death_is_told_with_its_log_and_spares_the_server(sharing, with_tensorflow_as):
    with_tensorflow_as("")
    server = call(os.getppid)
    with pytest.raises(ShardlineError, match=r"killed by SIGKILL, perhaps for want of memory\nlast words$"):
        call(children.crash)
    with pytest.raises(ShardlineError, match=r"ended with status 7$"):
        call(children.leave, 7)
    assert call(os.getppid) == server


def test_each_fork_draws_random_numbers_of_its_own(sharing, with_tensorflow_as):
    with_tensorflow_as("import numpy.random")
    assert call("numpy.random:rand") != call("numpy.random:rand")


def test_a_server_that_dies_takes_its_fork_along_and_is_started_again(sharing, with_tensorflow_as):
    with_tensorflow_as("")
    server = call(os.getppid)
    with pytest.raises(ShardlineError, match="killed by SIGKILL"):
        call(children.kill_parent)
    assert call(os.getppid) not in (server, os.getpid())


def test_an_import_that_crashes_is_told_with_its_log(sharing, with_tensorflow_as):
    with_tensorflow_as("import os; os.write(2, b'no AVX here'); os._exit(4)")
    with pytest.raises(ShardlineError, match="ended with status 4\nno AVX here"):
        call(len, bytes(1_000_000))


def test_a_missing_library_is_told_with_its_remedy(sharing, with_tensorflow_as):
    with_tensorflow_as("raise ModuleNotFoundError(name='tensorflow')")
    with pytest.raises(InputError, match="need TensorFlow, which is not installed"):
        call(children.leave_traces)


def test_a_time_limit_stops_an_import_that_hangs(sharing, with_tensorflow_as):
    with_tensorflow_as("import time; time.sleep(600)")
    before = psutil.Process().children()
    with pytest.raises(process.OutOfTimeError), process.time_limit(0.5):
        call(os.getpid)
    assert psutil.Process().children() == before


def test_a_stalled_fork_is_killed_and_the_server_ends_with_the_block(with_tensorflow_as, tmp_path):
    with_tensorflow_as("")
    calls = {"worker": [tmp_path / "ids"]}
    with forks.sharing_imports():
        with pytest.raises(process.StalledError):
            process.call_together(
                "support.children:hang", calls, patience=process.Patience(60, 0.1), library="tensorflow"
            )
        fork, server = map(int, (tmp_path / "ids").read_text().split())
        assert not psutil.pid_exists(fork)
        assert psutil.pid_exists(server)
    assert not psutil.pid_exists(server)


def test_of_several_children_at_once_the_others_are_fresh(sharing, with_tensorflow_as):
    with_tensorflow_as("")
    first, second = process.call_together("os:getppid", {"first": [], "second": []}, library="tensorflow")
    assert first != os.getpid()
    assert second == os.getpid()


def test_no_process_outlives_a_parent_that_is_killed(with_tensorflow_as, tmp_path):
    with_tensorflow_as("")
    os.mkfifo(tmp_path / "ids")
    code = f"""
from shardline.compute import forks, process
with forks.sharing_imports():
    process.call("support.children:hang", {str(tmp_path / "ids")!r}, library="tensorflow")
"""
    with subprocess.Popen([sys.executable, "-c", code], env={**os.environ, "TMPDIR": str(tmp_path)}) as parent:
        started = [psutil.Process(int(number)) for number in (tmp_path / "ids").read_text().split()]
        parent.kill()
    _, unreaped = psutil.wait_procs(started, timeout=3)
    for orphan in unreaped:
        with suppress(psutil.NoSuchProcess):
            assert orphan.status() == psutil.STATUS_ZOMBIE
