"""The `predict` section."""

from typing import Annotated, Any

from pydantic import Field, field_validator

from shardline.spec.base import Problem, Texts
from shardline.spec.secrets import NOT_A_REFERENCE, Located


class PredictSettings(Located):
    """Rows to score with the exported model. Without this section, a run has no predict step."""

    uri: Annotated[str, Field(min_length=1)]
    """The source to score. Its columns get the types and the `derive` of the source that the model was trained on."""
    source: dict[str, Any] = {}
    """Keys of the `source` section that differ for this source."""
    keep: Texts = ()
    """Columns to pass through, beside the predictions."""

    @field_validator("source")
    @classmethod
    def _no_secret(cls, source: dict[str, Any]) -> dict[str, Any]:
        """These keys are checked only when the model's are known, which is after they have been written down."""
        if "uri" in source:
            raise Problem(("uri",), "belongs one level up, as `predict.uri`")
        if source.get("password") is not None and not isinstance(source["password"], dict):
            raise Problem(("password",), NOT_A_REFERENCE)
        return source
