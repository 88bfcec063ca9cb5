"""The `predict` section."""

from collections.abc import Collection, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, ValidationError, field_validator, model_validator

from shardline.spec.base import Problem, Section, Text, Texts
from shardline.spec.secrets import NOT_A_REFERENCE, Located, SecretReference
from shardline.spec.source import SourceSettings


def _check_password(source: Mapping[str, Any]) -> None:
    """A source's other keys are checked only when the model's are known, which is after they have been written down."""
    password = source.get("password")
    if password is None:
        return
    try:
        SecretReference.model_validate(password)
    except ValidationError:  # Its message would repeat the value.
        raise Problem(("password",), NOT_A_REFERENCE) from None


class SourceChanges(Located):
    """The keys of a source that differ from those which the model has recorded. It takes all the keys of `source`."""

    model_config = ConfigDict(extra="allow")

    uri: Annotated[str, Field(min_length=1)] | None = None
    """Where the table is, if not where it was in training."""

    @classmethod
    def _known_keys(cls) -> Collection[str]:
        return SourceSettings._known_keys()

    @model_validator(mode="after")
    def _no_secret(self) -> Self:
        _check_password(self.changes)
        return self

    @property
    def changes(self) -> dict[str, Any]:
        """All the keys that were given."""
        located = {} if self.uri is None else {"uri": self.uri}
        return located | (self.model_extra or {})


class PredictJoin(Section):
    """What differs for one of the model's joins."""

    source: SourceChanges = Field(default_factory=SourceChanges)


class ExplainSettings(Section):
    """How each row's prediction is shared out among its raw columns."""

    output: Text | None = None
    """The class, label or quantile to explain. By default the positive class, the median, or the row's likeliest."""
    effort: Annotated[int, Field(ge=1)] = 1
    """Multiplies the cost. Four times as much halves the error of sampling."""
    background: Literal["summary", "train"] = "summary"
    """What a row is compared with: the made-up rows in the export, or real ones, for as long as the root holds them."""


def _switched(value: Any) -> Any:
    """Let `true` stand for a section's defaults, and `false` for no section."""
    if isinstance(value, bool):
        return {} if value else None
    if value is None or isinstance(value, dict | Section):
        return value
    raise ValueError("must be true, false, or a mapping such as {effort: 4}")


Explain = Annotated[
    ExplainSettings | None, BeforeValidator(_switched, json_schema_input_type=bool | ExplainSettings | None)
]


class BatchSettings(Located):
    """Rows that are read as a model's training rows were."""

    uri: Annotated[str, Field(min_length=1)]
    """The source to score. Its columns get the types and the `derive` of the source that the model was trained on."""
    source: dict[str, Any] = {}
    """Keys of the `source` section that differ for this source."""
    joins: dict[str, PredictJoin] = {}
    """By join, where its table differs from the one that the model was trained with."""

    @field_validator("source")
    @classmethod
    def _no_secret(cls, source: dict[str, Any]) -> dict[str, Any]:
        if "uri" in source:
            raise Problem(("uri",), "belongs one level up, beside `source`")
        _check_password(source)
        return source


class PredictSettings(BatchSettings):
    """Rows to score with the exported model. Without this section, a run has no predict step."""

    keep: Texts = ()
    """Columns to pass through, beside the predictions."""
    explain: Explain = None
    """With `true`, or any of its keys, each row also gets its contributions by raw column."""
