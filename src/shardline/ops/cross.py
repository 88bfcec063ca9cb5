"""`cross`: combinations of categories as ids."""

import math
from typing import Annotated

from pydantic import Field

from shardline.ops.base import Arguments, State, Unsuitable
from shardline.ops.shared.categories import LARGEST_EXACT, MISSING_KEY, CountingOp, Keys
from shardline.spec.base import Texts
from shardline.tensors import expr


class Cross(CountingOp):
    """An id for each combination of categories that the train split holds, and 1 for any other."""

    name = "cross"
    short = "of"
    takes = ("id",)
    gives = "id"

    of: Annotated[Texts, Field(min_length=2)]
    """The columns. One that is listed with ops that end in ids is crossed as those ids."""
    min_count: Annotated[int, Field(ge=1)] = 1
    """Combinations seen fewer times are unknown."""
    top_k: Annotated[int, Field(ge=1)] | None = None
    """Keep this many of the most frequent combinations."""

    @property
    def operands(self) -> tuple[str, ...]:
        return self.of

    def limits(self) -> tuple[int, int | None]:
        return self.min_count, self.top_k

    def keys(self, args: Arguments) -> Keys:
        """One integer for each combination, with the columns' ids as its digits."""
        if any(value.shape for value in args.values):
            raise Unsuitable("cannot cross lists or tensors")
        if math.prod(value.size for value in args.values) > LARGEST_EXACT:
            raise Unsuitable("has more than 2^53 possible combinations; cap the vocabularies with `top_k`")
        first, *others = args.values
        combined = expr.cast(first.expr, "float64")
        for value in others:
            combined = combined * value.size + expr.cast(value.expr, "float64")
        return Keys(expr.cast(combined, "int64"), MISSING_KEY)

    def why_stale(self, earlier: State, fresh: State, args: Arguments) -> None:
        """Never, since each fit numbers the ids in its own way. The columns' own vocabularies tell of new values."""
