"""`cyclical`: a number as its place on a circle."""

import math
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from shardline.ops.base import Arguments, Op, State, Unsuitable, Value
from shardline.ops.shared.times import DAY, HOUR, side_by_side
from shardline.spec.base import as_list
from shardline.tensors import expr

Period = Literal["hour", "day", "week", "year"] | Annotated[float, Field(gt=0)]

_SECONDS = {"hour": HOUR, "day": DAY, "week": 7 * DAY, "year": 365.2425 * DAY}
# Beyond this many turns, the last bit of the quotient would show in the result.
_MOST_TURNS = 1e9


class Cyclical(Op):
    """A sine and a cosine for each period."""

    name = "cyclical"
    short = "periods"

    periods: Annotated[
        tuple[Period, ...],
        BeforeValidator(as_list, json_schema_input_type=list[Period] | Period),
        Field(min_length=1),
    ] = ("day", "week", "year")
    """Names for a time, or lengths in the column's own units."""

    def apply(self, state: State, args: Arguments) -> Value:
        x = args.value
        columns = []
        for period in self.periods:
            if isinstance(period, str) and not (x.time or x.whole):
                raise Unsuitable(f"has a period of a {period}, which needs a time; give a length instead")
            length = _SECONDS[period] if isinstance(period, str) else period
            turns = expr.clip(x.expr / length, -_MOST_TURNS, _MOST_TURNS)
            angle = (turns - expr.floor(turns)) * math.tau
            sine = expr.sin(angle)
            cosine = expr.sin(angle + math.pi / 2)
            columns += [sine, cosine]
        return side_by_side(x, columns, whole=False)
