"""`frequency`: categories as how common they are."""

from typing import Annotated

from pydantic import Field

from shardline.lazy import np
from shardline.ops.base import Arguments, State, Value
from shardline.ops.shared.categories import CountingOp
from shardline.tensors import expr


class Frequency(CountingOp):
    """The category's share of the train split's values, and 0 for an unknown one."""

    name = "frequency"

    min_count: Annotated[int, Field(ge=1)] = 1
    """Values seen fewer times are unknown."""

    def limits(self) -> tuple[int, int | None]:
        return self.min_count, None

    def apply(self, state: State, args: Arguments) -> Value:
        known = state["table"]
        known_shares = known["count"].to_numpy() / max(1, state["count"])
        shares_by_id = np.append([np.nan, 0], known_shares)  # The missing and the unknown id come first.
        return args.value.numbers(expr.gather(shares_by_id, self.keys(args).ids(known)))
