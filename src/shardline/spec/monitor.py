"""The `monitor` section."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from shardline.spec.base import Problem, Section, Text, Texts
from shardline.spec.gates import Share
from shardline.spec.predict import BatchSettings, SourceChanges


class LateLabels(Section):
    """Labels that arrive apart from the rows."""

    source: SourceChanges
    """Their table, which has the key and the model's label. It takes all the keys of `source`."""
    key: Annotated[Texts, Field(min_length=1)]
    """The columns that name a row in both tables."""

    @model_validator(mode="after")
    def _has_uri(self) -> Self:
        if self.source.uri is None:
            raise Problem(("source", "uri"), "is required")
        return self


class MonitorSettings(BatchSettings):
    """Rows to compare with the published model's, under the limits of `gates`. This step is no part of a run."""

    model: Annotated[str, Field(min_length=1)] | None = None
    """A repository, a version or an export. By default the version that is being served from `publish.uri`."""
    max_prediction_drift: Share | None = None
    """How far the predictions may move from those on the model's held-out rows. By default `gates.max_drift`."""
    labels: LateLabels | None = None
    since: Text | None = None
    """Of a request log, from when to read: a date, a time like `{end} - 7d`, or a length of time before now."""
    until: Text | None = None
    """Of a request log, the time before which to read. It is written like `since`."""
