"""The `predict` section."""

from typing import Annotated, Any

from pydantic import Field

from shardline.spec.base import Section, Texts


class PredictSettings(Section):
    """Rows to score with the exported model. Without this section, a run has no predict step."""

    uri: Annotated[str, Field(min_length=1)]
    """The source to score. It is read with the settings of the source that the model was trained on."""
    source: dict[str, Any] = {}
    """Keys of the `source` section that differ for this source."""
    keep: Texts = ()
    """Columns to pass through, beside the predictions."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"uri": value} if isinstance(value, str) else value
