"""The `tracking` section."""

import re
from typing import Annotated

from pydantic import BeforeValidator, Field, field_validator

from shardline.spec import urls
from shardline.spec.base import Section
from shardline.spec.secrets import Located
from shardline.spec.units import Duration

MLFLOW_URI = ("tracking", "mlflow", "uri")

_ALIAS = re.compile(r"[\w-]{1,255}")
_RESERVED_ALIAS = re.compile(r"latest|v\d+", re.IGNORECASE)


class MlflowSettings(Located):
    """An MLflow tracker, which gets a copy of each run and of each published version."""

    uri: str
    """The tracking URI: a server's, like `http://mlflow:5000`, or a database's, like `sqlite:///mlflow.db`. That path
    is relative to the pipeline file."""
    experiment: Annotated[str, Field(min_length=1, max_length=500)] | None = None
    """By default the pipeline's name."""
    model: Annotated[str, Field(pattern=r"^\w[\w .-]*$", max_length=250)] | None = None
    """The registered model's name. By default the pipeline's."""
    alias: str = "champion"
    """The alias that follows the version that is being served."""
    timeout: Duration = 30
    """How long MLflow may take over a run, or over one version, before it is given up with a warning."""
    last_step: str | None = None
    """The step that finishes a run, for a DAG or a KFP pipeline of your own that stops before this file's last."""

    @field_validator("uri")
    @classmethod
    def _server_or_database(cls, uri: str) -> str:
        if urls.scheme(uri) in ("", "file") and not uri.startswith("{"):
            raise ValueError("must be a server, like http://mlflow:5000, or a database, like sqlite:///mlflow.db")
        return uri

    @field_validator("alias")
    @classmethod
    def _alias_that_mlflow_takes(cls, alias: str) -> str:
        if not _ALIAS.fullmatch(alias) or _RESERVED_ALIAS.fullmatch(alias):
            raise ValueError("use letters, digits, `-` and `_`; MLflow keeps `latest` and names like `v1` for itself")
        return alias


def _expanded(value: object) -> object:
    return None if value is None else MlflowSettings.expand(value)


class TrackingSettings(Section):
    """Where runs and published versions are also recorded."""

    mlflow: Annotated[
        MlflowSettings | None, BeforeValidator(_expanded, json_schema_input_type=str | MlflowSettings | None)
    ] = None
