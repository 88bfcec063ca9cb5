"""The `publish` section."""

from typing import Annotated, Any

from pydantic import Field

from shardline.spec.base import Section


class PublishSettings(Section):
    """Where models that pass the gates go. Without this section, a run has no publish step."""

    uri: Annotated[str, Field(min_length=1)]
    """A folder relative to the pipeline file, or any fsspec URI. Versions go to `URI/NAME/1`, `URI/NAME/2`, ..."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"uri": value} if isinstance(value, str) else value
