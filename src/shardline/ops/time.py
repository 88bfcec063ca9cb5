"""Ops on times, which are seconds since 1970 in UTC."""

import math
from collections.abc import Sequence

from shardline.ops.base import Op, State, Unsuitable, Value
from shardline.spec import ops
from shardline.tensors import expr
from shardline.tensors.expr import Expr, floor_divide, remainder

_DAY = 86_400
_PERIODS = {"hour": 3_600, "day": _DAY, "week": 7 * _DAY, "year": 365.2425 * _DAY}
# Years 1 to 9999. Far outside them, float64 no longer counts whole seconds.
_FIRST, _LAST = -62_135_596_800, 253_402_300_799


def _side_by_side(x: Value, columns: Sequence[Expr], whole: bool) -> Value:
    if len(columns) == 1:
        return x.number(columns[0], whole=whole)
    return x.number(expr.stack(columns), shape=(*x.shape, len(columns)), padded=False, whole=whole)


class Calendar(Op[ops.Calendar]):
    def apply(self, state: State, x: Value) -> Value:
        if not (x.time or x.whole):
            raise Unsuitable("needs a date, a timestamp, or whole seconds since 1970")
        seconds = expr.floor(expr.clip(x.expr, _FIRST, _LAST))
        days = floor_divide(seconds, _DAY)

        # Years are counted from 1 March of the year 0, which puts each leap day at the end of its year, of its
        # four years and of its 400.
        quarter_days = (days + 719_468) * 4 + 3
        century = floor_divide(quarter_days, 146_097)
        in_century = floor_divide(remainder(quarter_days, 146_097), 4) * 4 + 3
        march_year = century * 100 + floor_divide(in_century, 1_461)
        since_march = floor_divide(remainder(in_century, 1_461), 4)
        march_month = floor_divide(since_march * 5 + 2, 153)
        next_year = floor_divide(march_month, 10)  # 1 in January and February
        year = march_year + next_year
        past = year - 1
        new_year = past * 365 + floor_divide(past, 4) - floor_divide(past, 100) + floor_divide(past, 400) - 719_162
        parts = {
            "year": year,
            "month": march_month + 3 - next_year * 12,
            "day": since_march - floor_divide(march_month * 153 + 2, 5) + 1,
            "day_of_year": days - new_year + 1,
            "weekday": remainder(days + 3, 7),
            "hour": floor_divide(remainder(seconds, _DAY), 3_600),
            "minute": floor_divide(remainder(seconds, 3_600), 60),
        }
        return _side_by_side(x, [parts[part] for part in self.settings.parts], whole=True)


class Cyclical(Op[ops.Cyclical]):
    def apply(self, state: State, x: Value) -> Value:
        columns = []
        for period in self.settings.periods:
            if isinstance(period, str) and not (x.time or x.whole):
                raise Unsuitable(f"has a period of a {period}, which needs a time; give a length instead")
            length = _PERIODS[period] if isinstance(period, str) else period
            # Beyond a billion turns, the last bit of the quotient would show in the result.
            turns = expr.clip(x.expr / length, -1e9, 1e9)
            angle = (turns - expr.floor(turns)) * math.tau
            columns += [expr.sin(angle), expr.sin(angle + math.pi / 2)]
        return _side_by_side(x, columns, whole=False)
