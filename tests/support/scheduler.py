"""Airflow's own scheduler, with the API server and the DAG processor that it needs."""

import os
import signal
import subprocess
import time
from contextlib import contextmanager

from support.orchestrators import AIRFLOW_PYTHON
from support.programs import free_port, wait_until


@contextmanager
def scheduling(airflow, **variables):
    """Run all three on loopback for the length of the block."""
    port = free_port()
    airflow.variables |= {"AIRFLOW__API__BASE_URL": f"http://127.0.0.1:{port}", "AIRFLOW__CORE__PARALLELISM": "2"}
    airflow.variables |= variables
    with _running(airflow, "api-server", "--host", "127.0.0.1", "--port", str(port)):
        wait_until(lambda: "running on" in (airflow.home / "api-server.log").read_text(), "the API server", 600)
        # The scheduler's log server would bind every address.
        with _running(airflow, "dag-processor"), _running(airflow, "scheduler", "--skip-serve-logs"):
            yield


def poll(ready, what):
    """Wait for something that takes a scheduler minutes on a busy machine, without adding to its load."""
    return wait_until(lambda: time.sleep(1) or ready(), what, seconds=1800)


def wait_for(airflow, sql, *values):
    """The rows of a query on Airflow's database, once it has any."""
    return poll(lambda: airflow.query(sql, *values), f"{sql} {values}")


@contextmanager
def _running(airflow, *command):
    with open(airflow.home / f"{command[0]}.log", "wb") as log:
        process = subprocess.Popen(
            [AIRFLOW_PYTHON, "-m", "airflow", *command],
            env=os.environ | airflow.variables,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        yield
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
