"""What is known of the label's values before a task is fitted to them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shardline.tasks.moments import LabelMoments

MOST_CLASSES = 50_000
MOST_GUESSED_CLASSES = 20
"""More distinct numbers than this are classes only if the pipeline file says so."""


@dataclass(frozen=True)
class SetSurvey:
    """Of a label that holds a set of classes in each row."""

    train_rows: int
    """Those with a label."""
    unlabelled_rows: int
    """In all splits, as the rest are."""
    empty_rows: int
    """Those whose list is empty."""
    has_repeats: bool
    """Whether a list has an item twice."""


@dataclass(frozen=True)
class LabelSurvey:
    column: str
    rows_by_value: Counter[str]
    """In all splits, with each value as text. Of sets, the rows that have each class."""
    train_rows_by_value: Counter[str]
    is_listed: bool
    """Whether those hold every value. Of too many distinct values they hold the commonest texts, or no numbers."""
    moments: LabelMoments | None
    """Of the train split. None for a column of text, or of sets."""
    sets: SetSurvey | None = None
    own_summaries: Sequence[Any] = ()
    """What `Task.summarise` gave for each chunk of the train split, if the pipeline file names the task."""

    @property
    def is_numeric(self) -> bool:
        return self.moments is not None
