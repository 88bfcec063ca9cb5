"""A step in a process on the Airflow worker."""

import os
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from airflow.sdk import Context
from airflow.sdk.exceptions import AirflowFailException

from shardline.orchestration.airflow import credentials
from shardline.orchestration.airflow.base import BaseStepOperator, Call
from shardline.orchestration.step_pods import unshared_paths
from shardline.orchestration.transport import PIPELINE_VARIABLE

PYTHON_VARIABLE = "SHARDLINE_PYTHON"
_SECONDS_TO_CLEAN_UP = 30


class StepOperator(BaseStepOperator):
    """Runs one step in a child process. It takes the arguments of `BaseStepOperator`, and:

    :param python: The interpreter of an environment with all of Shardline. By default, the one that the worker's
        `SHARDLINE_PYTHON` names, or else the worker's own.
    """

    def __init__(self, *, python: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.python = python
        self._process: subprocess.Popen[str] | None = None

    def execute(self, context: Context) -> str:
        call = self.prepare(context)
        python = self._interpreter()
        self._warn_of_paths_among_dags(call)
        with tempfile.NamedTemporaryFile(prefix="shardline-") as result_file:
            process = _start(python, [*call.arguments, f"--result={result_file.name}"], _environment(call))
            self._process = process
            try:
                for line in process.stdout or ():
                    if line.strip():
                        self.log.info("%s", credentials.masked(line.rstrip(), call.secrets))
                process.wait()
            finally:
                self.on_kill()
            result = Path(result_file.name).read_text(encoding="utf-8")
        return self.conclude(context, call, process.returncode, result)

    def on_kill(self) -> None:
        if self._process and self._process.poll() is None:
            self._process.terminate()
            try:
                self._process.wait(_SECONDS_TO_CLEAN_UP)
            except subprocess.TimeoutExpired:
                self._process.kill()

    def _interpreter(self) -> str:
        named = self.python or os.environ.get(PYTHON_VARIABLE)
        if named:
            return named
        if not find_spec("apache_beam"):
            raise AirflowFailException(
                f"this worker has Shardline's small install, which runs no step; set {PYTHON_VARIABLE} to the Python "
                "of a full install, or run the steps in pods"
            )
        return sys.executable

    def _warn_of_paths_among_dags(self, call: Call) -> None:
        dag_folder = Path(self.dag.fileloc).resolve().parent
        for key, path in unshared_paths(call.pipeline).items():
            if not key.endswith("source.uri") and Path(path).resolve().is_relative_to(dag_folder):
                self.log.warning("%s lies among the DAG files, which a deployment may replace; set `%s`", path, key)


def _environment(call: Call) -> dict[str, str]:
    environment = {**os.environ, **call.secrets, PIPELINE_VARIABLE: call.packed}
    if "AWS_ACCESS_KEY_ID" in call.secrets and "AWS_SESSION_TOKEN" not in call.secrets:
        environment.pop("AWS_SESSION_TOKEN", None)  # It belongs to the worker's own key.
    return environment


def _start(python: str, arguments: list[str], environment: dict[str, str]) -> subprocess.Popen[str]:
    try:
        return subprocess.Popen(
            [python, "-P", "-m", "shardline", *arguments],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        )
    except (FileNotFoundError, PermissionError) as error:
        raise AirflowFailException(f"cannot run python={python!r} on this worker: {error.strerror}") from None
