"""The keys of `source` that every database has."""

from typing import Annotated, Self

from pydantic import Field, field_validator, model_validator

from shardline.spec.base import Problem, Section, Texts
from shardline.spec.partition import PartitionSettings
from shardline.spec.secrets import SecretReference


class DatabaseSettings(Section):
    """For a database."""

    query: Annotated[str, Field(min_length=1)] | None = None
    """A SELECT in the database's own SQL. `:name` is a parameter, which is bound."""
    table: Annotated[str, Field(min_length=1)] | None = None
    """A table or view to read whole, like `orders` or `sales.orders`."""
    password: SecretReference | None = None
    """Where to find a database's password."""
    jars: Texts = ()
    """For a `jdbc:` URL, the driver's jar files: paths, globs or fsspec URIs. Those in `CLASSPATH` count too."""
    partition: PartitionSettings | None = None
    fingerprint: Annotated[str, Field(min_length=1)] = "checksum"
    """How the cache notices that a database's rows have changed: `checksum`, `none` to read them on every run,
    or a SELECT whose result changes whenever they do."""

    @model_validator(mode="after")
    def _one_relation(self) -> Self:
        if self.query is not None and self.table is not None:
            raise Problem(("table",), "cannot go with `query`; keep one of them")
        return self

    @field_validator("fingerprint")
    @classmethod
    def _known_fingerprint(cls, text: str) -> str:
        if text not in ("checksum", "none") and len(text.split()) < 2:
            raise ValueError(f"must be `checksum`, `none` or a SELECT, not {text!r}")
        return text
