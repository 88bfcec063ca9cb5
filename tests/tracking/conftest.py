import os
import sys

import pytest
from support.programs import free_port, serving

from shardline import progress


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    """The address of a real MLflow server, which also stores the artifacts."""
    folder = tmp_path_factory.mktemp("mlflow")
    port = free_port()
    command = [sys.executable, "-m", "mlflow", "server", "--host=127.0.0.1", f"--port={port}", "--workers=1"]
    command.append("--backend-store-uri=sqlite:///mlflow.db")
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with serving(command, port, folder / "log", cwd=folder, env=environment):
        yield f"http://127.0.0.1:{port}"


@pytest.fixture
def client(server):
    import mlflow

    mlflow.set_tracking_uri(server)
    yield mlflow.MlflowClient()
    mlflow.set_tracking_uri(None)


class Terminal(progress.Watcher):
    """What a run says of MLflow."""

    def __init__(self):
        self.notices = []
        self.warnings = []

    def notice(self, text):
        if text.startswith("MLflow"):
            self.notices.append(text)

    def warning(self, text):
        if text.startswith("MLflow"):
            self.warnings.append(text)


@pytest.fixture
def terminal():
    watcher = Terminal()
    with progress.watched_by(watcher):
        yield watcher
