import pytest
from support.mlflow_server import tracking_server

from shardline import progress


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    with tracking_server(tmp_path_factory.mktemp("mlflow")) as address:
        yield address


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
