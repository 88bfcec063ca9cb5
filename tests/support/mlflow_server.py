"""MLflow's own servers, on loopback."""

import os
import sys
from contextlib import contextmanager
from pathlib import Path

from support.programs import free_port, serving


def tracking_server(folder):
    """It keeps its database and the artifacts in the folder."""
    return _mlflow(folder, "server", "--backend-store-uri=sqlite:///mlflow.db")


def server_with_logins(folder, admin_password):
    """A tracking server that asks for a login, of which it has only `admin` at first."""
    variables = {"MLFLOW_AUTH_ADMIN_PASSWORD": admin_password, "MLFLOW_FLASK_SERVER_SECRET_KEY": "any"}
    return _mlflow(folder, "server", "--backend-store-uri=sqlite:///mlflow.db", "--app-name=basic-auth", **variables)


def model_server(folder, model):
    return _mlflow(folder, "models", "serve", f"--model-uri={model}", "--env-manager=local")


@contextmanager
def _mlflow(folder, *arguments, **variables):
    """Gives the server's address."""
    port = free_port()
    command = [sys.executable, "-m", "mlflow", *arguments, "--host=127.0.0.1", f"--port={port}", "--workers=1"]
    variables |= {
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",  # It starts uvicorn by name.
    }
    with serving(command, port, folder / f"{arguments[0]}.log", cwd=folder, env=os.environ | variables):
        yield f"http://127.0.0.1:{port}"
