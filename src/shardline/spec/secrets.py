"""Secrets by reference: a pipeline file says where one is, and never what it is."""

from typing import Self

from pydantic import model_validator

from shardline.spec.base import Section

PASSWORD_VARIABLE = "SHARDLINE_SOURCE_PASSWORD"
"""How an orchestrator hands a step the value of an Airflow connection or a Kubernetes secret."""


class SecretReference(Section):
    """One of `env`, `file`, `airflow_connection` and `kubernetes_secret`."""

    env: str | None = None
    """An environment variable."""
    file: str | None = None
    """A file that holds the secret alone."""
    airflow_connection: str | None = None
    """The id of an Airflow connection, whose password it is."""
    kubernetes_secret: str | None = None
    """A Secret in the pod's namespace."""
    key: str = "password"
    """The key within `kubernetes_secret`."""

    @classmethod
    def expand(cls, value: object) -> object:
        if not isinstance(value, dict | cls):  # The value may be the secret itself, so it is not repeated.
            raise ValueError("must say where the secret is, like {env: DB_PASSWORD}")
        return value

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if sum(map(bool, (self.env, self.file, self.airflow_connection, self.kubernetes_secret))) != 1:
            raise ValueError("takes one of `env`, `file`, `airflow_connection` and `kubernetes_secret`")
        return self
