"""The keys of `source` that JSON and XML have."""

from typing import Annotated

from pydantic import Field

from shardline.spec.base import Text
from shardline.spec.text import EncodingSettings, NamingSettings


class DocumentSettings(NamingSettings, EncodingSettings):
    """For JSON and XML."""

    records: Annotated[Text, Field(min_length=1)] | None = None
    """The path to the rows in JSON or XML, like `data/items`. `.` is a whole JSON object. Detected if not set."""
