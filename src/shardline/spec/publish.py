"""The `publish` section."""

from collections.abc import Collection
from typing import Annotated, Any, Literal

from pydantic import Field

from shardline.errors import SettingError, unknown
from shardline.spec.base import Section

DEFAULT_END_PARAM = "end"


class PublishSettings(Section):
    """Where models that pass the gates go. Without this section, a run has no publish step."""

    uri: Annotated[str, Field(min_length=1)]
    """A folder relative to the pipeline file, or any fsspec URI. Versions go to `URI/NAME/1`, `URI/NAME/2`, ..."""
    end_param: str = DEFAULT_END_PARAM
    """The parameter that holds the time at which a run's data ends, if the pipeline has it. A model whose data ends
    before that of the served one is not published, so a backfill replaces no newer model."""
    server: Literal["stock", "shardline"] = "stock"
    """What the InferenceService runs: KServe's Triton or TensorFlow Serving, or `shardline serve`, which also applies
    `derive` and joins, and follows new versions. That one's pod gets `resources`, and `resources.steps.serve`."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"uri": value} if isinstance(value, str) else value

    def check_params(self, params: Collection[str]) -> None:
        """Refuse an `end_param` that was set and names no parameter."""
        if self.end_param != DEFAULT_END_PARAM and self.end_param not in params:
            raise SettingError(("publish", "end_param"), unknown("parameter", self.end_param, params))
