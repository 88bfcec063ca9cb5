"""Secrets by reference: a pipeline file says where one is, and never what it is."""

import hashlib
import os
import re
from pathlib import Path
from typing import Any, Self

from pydantic import ModelWrapValidatorHandler, PrivateAttr, model_validator

from shardline.errors import Key, SettingError
from shardline.spec import params, urls
from shardline.spec.base import Problem, Section
from shardline.spec.urls import SECRET_NAME, TypedSecrets, Url

PASSWORD_VARIABLE = "SHARDLINE_SOURCE_PASSWORD"
"""How an orchestrator hands a step the value of an Airflow connection or a Kubernetes secret, for `source`."""
PASSWORD_PREFIX = "SHARDLINE_PASSWORD_"
"""The start of the variables that do the same for the sources of joins, of which one step reads several."""
NOT_A_REFERENCE = "must say where the secret is, like {env: DB_PASSWORD}"

_DIGEST_CHARACTERS = 8
_SECRET_OPTION = re.compile(rf"{SECRET_NAME}|[\w.-]*(connection_string|account_key)", re.IGNORECASE)
# As in JSON, or in a list of NAME=VALUE. A name is tried only from its start, or a long word would take seconds.
_SECRET_WITHIN = re.compile(
    rf"""(?:(?<![\w.-]){SECRET_NAME}|account_?key)["']?\s*[:=]\s*["']?[^\s"',}}]""", re.IGNORECASE
)


def looks_secret(name: str, value: str) -> bool:
    """Whether an option or a variable holds a secret, to judge by its name or by what is in its value."""
    if value and _SECRET_OPTION.fullmatch(name):
        return True
    return urls.holds_secret(value) or _SECRET_WITHIN.search(value) is not None


def take_out_secrets(uri: str, key: Key) -> Url:
    """Split the URI that a setting was given. A file's secrets are put by for the stores, and a database's returned."""
    url = urls.split_secrets(uri)
    if url.secrets and params.is_placeholder(url.secrets.password or ""):
        raise params.secret_in_parameter(key)
    return url if urls.is_database(uri) else Url(urls.hide(uri))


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
        places = (self.env, self.file, self.airflow_connection, self.kubernetes_secret)
        if len([place for place in places if place]) != 1:
            raise ValueError("takes one of `env`, `file`, `airflow_connection` and `kubernetes_secret`")
        return self

    @property
    def variable(self) -> str:
        """A variable that stands for this Airflow connection or Kubernetes secret, and for no other.

        It is not named after a join, because a model may have recorded another server under that join's name.
        """
        name = re.sub(r"[^A-Za-z0-9]", "_", self.airflow_connection or self.kubernetes_secret or "")
        place = repr([self.airflow_connection, self.kubernetes_secret, self.key])
        digest = hashlib.sha256(place.encode()).hexdigest()[:_DIGEST_CHARACTERS]
        return f"{PASSWORD_PREFIX}{name}_{digest}".upper()

    def read(self, key: Key, variable: str = PASSWORD_VARIABLE) -> str:
        """The secret itself. It is looked up where it is needed, so that it travels in no settings.

        `variable` holds it if it comes from an orchestrator.
        """
        if self.file:
            try:
                return Path(self.file).read_text(encoding="utf-8").rstrip("\r\n")
            except OSError as error:
                raise SettingError((*key, "file"), f"cannot read {self.file}: {error.strerror}") from None
            except UnicodeDecodeError:
                raise SettingError((*key, "file"), f"{self.file} is not UTF-8 text") from None
        secret = os.environ.get(self.env or variable)
        if secret is not None:
            return secret
        if self.env:
            raise SettingError((*key, "env"), f"the environment variable {self.env} is not set")
        orchestrator = "Airflow" if self.airflow_connection else "Kubernetes"
        problem = f"comes from {orchestrator}, which did not start this step"
        raise SettingError(key, f"{problem}; set {variable} instead")


class Located(Section):
    """A section with a `uri`. Secrets in that are taken out first, so that no dump or message can hold them."""

    uri: str | None = None

    _typed: TypedSecrets | None = PrivateAttr(default=None)

    @property
    def typed_secrets(self) -> TypedSecrets | None:
        """What a database's `uri` held besides. It serves a run in this process, and reaches no other."""
        return self._typed

    def with_secrets_of(self, other: "Located") -> Self:
        """A copy that has the secrets typed into another section's `uri`, unless it has its own."""
        copy = self.model_copy()
        copy.keep_secrets_of(other)
        return copy

    def keep_secrets_of(self, other: "Located") -> None:
        """As `with_secrets_of`, for a section that has just been made and that nothing else holds yet."""
        self._typed = self.typed_secrets or other.typed_secrets

    @classmethod
    def expand(cls, value: Any) -> Any:
        """Refuses wrong shapes itself, since pydantic's messages would repeat the value."""
        if isinstance(value, cls):
            return value
        if isinstance(value, str):
            return {"uri": value}
        if not isinstance(value, dict):
            raise ValueError("must be a mapping, or a URI alone")
        if not isinstance(value.get("uri", ""), str | int | float):
            raise Problem(("uri",), "must be text; put it in quotes if it starts with a bracket")
        if any(urls.scheme(str(key)) for key in value):
            raise ValueError("has a URL where a key should be; write `uri: URL`")
        return value

    @model_validator(mode="wrap")
    @classmethod
    def _take_out_secrets(cls, value: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        value = {} if value is None else cls.expand(value)
        if not isinstance(value, dict) or not isinstance(value.get("uri"), str):
            return validate(value)
        try:
            url = take_out_secrets(value["uri"], ("uri",))
        except SettingError as error:
            raise Problem(error.key, error.problem) from None
        located = validate({**value, "uri": url.shown})
        located._typed = url.secrets
        return located


def located_sections(settings: object, key: Key = ()) -> dict[Key, Located]:
    """Each section with a `uri` that lies within some settings, by its key."""
    sections = {key: settings} if isinstance(settings, Located) else {}
    children = vars(settings) if isinstance(settings, Section) else settings
    if isinstance(children, dict):
        for name, child in children.items():
            sections |= located_sections(child, (*key, name))
    return sections
