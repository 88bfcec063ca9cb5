"""The keys of `source` that a workbook has."""

from shardline.spec.base import Text
from shardline.spec.text import GridSettings


class WorkbookSettings(GridSettings):
    """For a workbook."""

    sheet: Text | None = None
    """A workbook's sheet. By default the first visible one that holds a table."""
