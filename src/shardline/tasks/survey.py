"""What is known of the label's values before a task is fitted to them."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from shardline.tasks.moments import LabelMoments

MOST_CLASSES = 50_000
MOST_GUESSED_CLASSES = 20
"""More distinct numbers than this are classes only if the pipeline file says so."""


@dataclass(frozen=True)
class LabelSurvey:
    column: str
    rows_by_value: Counter[str]
    """In all splits, with each value as text."""
    train_rows_by_value: Counter[str]
    is_listed: bool
    """Whether those hold every value. Of too many distinct values they hold the commonest texts, or no numbers."""
    moments: LabelMoments | None
    """Of the train split. None for a column of text."""

    @property
    def is_numeric(self) -> bool:
        return self.moments is not None
