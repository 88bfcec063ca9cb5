"""Secrets by reference: a pipeline file says where one is, and never what it is."""

import os
import re
from pathlib import Path
from typing import Any, Self

from pydantic import ModelWrapValidatorHandler, PrivateAttr, model_validator

from shardline.errors import Key, SettingError
from shardline.spec import file_urls
from shardline.spec.base import Problem, Section
from shardline.spec.urls import TypedSecrets, holds_secret, scheme, split_secrets

PASSWORD_VARIABLE = "SHARDLINE_SOURCE_PASSWORD"
"""How an orchestrator hands a step the value of an Airflow connection or a Kubernetes secret."""
NOT_A_REFERENCE = "must say where the secret is, like {env: DB_PASSWORD}"

_SECRET_OPTION = re.compile(rf"{file_urls.SECRET_NAME}|[\w.-]*(connection_string|account_key)", re.IGNORECASE)
# As in JSON, or in a list of NAME=VALUE.
_SECRET_WITHIN = re.compile(
    rf"""(?:{file_urls.SECRET_NAME}|account_?key)["']?\s*[:=]\s*["']?[^\s"',}}]""", re.IGNORECASE
)


def looks_secret(name: str, value: str) -> bool:
    """Whether an option or a variable holds a secret, to judge by its name or by what is in its value."""
    return bool(value and _SECRET_OPTION.fullmatch(name)) or holds_secret(value) or bool(_SECRET_WITHIN.search(value))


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
            raise ValueError(NOT_A_REFERENCE)
        return value

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if sum(map(bool, (self.env, self.file, self.airflow_connection, self.kubernetes_secret))) != 1:
            raise ValueError("takes one of `env`, `file`, `airflow_connection` and `kubernetes_secret`")
        return self

    def read(self, key: Key) -> str:
        """The secret itself. It is looked up where it is needed, so that it travels in no settings."""
        if self.file:
            try:
                return Path(self.file).read_text(encoding="utf-8").rstrip("\r\n")
            except OSError as error:
                raise SettingError((*key, "file"), f"cannot read {self.file}: {error.strerror}") from None
            except UnicodeDecodeError:
                raise SettingError((*key, "file"), f"{self.file} is not UTF-8 text") from None
        if (secret := os.environ.get(self.env or PASSWORD_VARIABLE)) is not None:
            return secret
        if self.env:
            raise SettingError((*key, "env"), f"the environment variable {self.env} is not set")
        giver = "Airflow" if self.airflow_connection else "Kubernetes"
        raise SettingError(key, f"comes from {giver}, which did not start this step; set {PASSWORD_VARIABLE} instead")


class Located(Section):
    """A section with a `uri`. Secrets in that are taken out first, so that no dump or message can hold them."""

    _typed: TypedSecrets | None = PrivateAttr(default=None)

    @property
    def typed_secrets(self) -> TypedSecrets | None:
        """What a database's `uri` held besides. It serves a run in this process, and reaches no other."""
        return self._typed

    def with_secrets_of(self, other: "Located") -> Self:
        copy = self.model_copy()
        copy._typed = self._typed or other._typed
        return copy

    @classmethod
    def expand(cls, value: Any) -> Any:
        if not isinstance(value, str | dict | cls):  # Pydantic's own messages would repeat the value.
            raise ValueError("must be a mapping, or a URI alone")
        if isinstance(value, dict) and not isinstance(value.get("uri", ""), str | int | float):
            raise Problem(("uri",), "must be text; put it in quotes if it starts with a bracket")
        if isinstance(value, dict) and any(scheme(str(key)) for key in value):
            raise ValueError("has a URL where a key should be; write `uri: URL`")
        return {"uri": value} if isinstance(value, str) else value

    @model_validator(mode="wrap")
    @classmethod
    def _take_out_secrets(cls, value: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        value = {} if value is None else cls.expand(value)
        if not isinstance(value, dict) or not isinstance(value.get("uri"), str):
            return validate(value)
        uri, typed = split_secrets(file_urls.hide(value["uri"]))
        if typed and re.fullmatch(r"\{[A-Za-z_]\w*\}", typed.password or ""):
            raise Problem(("uri",), "a parameter cannot be a password, since runs record theirs; use `password`")
        located = validate({**value, "uri": uri})
        located._typed = typed
        return located
