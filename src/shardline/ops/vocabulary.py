"""`vocabulary`: categories as ids."""

from typing import Annotated

from pydantic import Field

from shardline.ops.shared.categories import CountingOp


class Vocabulary(CountingOp):
    """An id per category: 0 is missing, 1 is unknown, and known values follow by falling count."""

    name = "vocabulary"
    short = "top_k"
    gives = "id"

    min_count: Annotated[int, Field(ge=1)] = 1
    """Values seen fewer times in the train split are unknown."""
    top_k: Annotated[int, Field(ge=1)] | None = None
    """Keep this many of the most frequent values. Ties go to the value that sorts first."""

    def limits(self) -> tuple[int, int | None]:
        return self.min_count, self.top_k
