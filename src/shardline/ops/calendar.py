"""`calendar`: the year, month, day and so on of a time."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from shardline.ops.base import Arguments, Op, State, Unsuitable, Value
from shardline.ops.shared.times import DAY, HOUR, MINUTE, side_by_side
from shardline.spec.base import as_list
from shardline.tensors import expr
from shardline.tensors.expr import Expr, floor_divide, remainder

Part = Literal["year", "month", "day", "day_of_year", "weekday", "hour", "minute"]

_DEFAULT_PARTS: tuple[Part, ...] = ("year", "month", "day", "weekday", "hour")

# The years 1 to 9999. Far outside them, float64 no longer counts whole seconds.
_FIRST_SECOND = -62_135_596_800
_LAST_SECOND = 253_402_300_799

_DAYS_FROM_MARCH_OF_YEAR_0_TO_1970 = 719_468
_DAYS_FROM_YEAR_1_TO_1970 = 719_162
_WEEKDAY_OF_NEW_YEAR_1970 = 3
_DAYS_IN_400_YEARS = 146_097
_DAYS_IN_4_YEARS = 1_461
# From March on, the lengths of the months repeat after five: 31, 30, 31, 30, 31.
_DAYS_IN_5_MONTHS = 153


class Calendar(Op):
    """Parts of a time in UTC, as numbers; Monday is weekday 0. Several parts give a vector."""

    name = "calendar"
    short = "parts"

    parts: Annotated[
        tuple[Part, ...],
        BeforeValidator(as_list, json_schema_input_type=list[Part] | Part),
        Field(min_length=1),
    ] = _DEFAULT_PARTS
    """The parts to give, in order."""

    @property
    def rounds_times_to_hours(self) -> bool:
        return self.parts == _DEFAULT_PARTS

    def apply(self, state: State, args: Arguments) -> Value:
        x = args.value
        if not (x.time or x.whole):
            raise Unsuitable("needs a date, a timestamp, or whole seconds since 1970")
        seconds = expr.floor(expr.clip(x.expr, _FIRST_SECOND, _LAST_SECOND))
        days = floor_divide(seconds, DAY)
        year, month, day = _date(days)
        parts = {
            "year": year,
            "month": month,
            "day": day,
            "day_of_year": days - _new_years_day(year) + 1,
            "weekday": remainder(days + _WEEKDAY_OF_NEW_YEAR_1970, 7),
            "hour": floor_divide(remainder(seconds, DAY), HOUR),
            "minute": floor_divide(remainder(seconds, HOUR), MINUTE),
        }
        return side_by_side(x, [parts[part] for part in self.parts], whole=True)


def _date(days: Expr) -> tuple[Expr, Expr, Expr]:
    """The year, the month and the day, from the days since 1970.

    Years are counted from 1 March of the year 0, which puts each leap day at the end of its year, of its four years
    and of its 400. Counting in quarters of a day gives every century, and every year within one, the same length.
    """
    quarter_days = (days + _DAYS_FROM_MARCH_OF_YEAR_0_TO_1970) * 4 + 3
    century = floor_divide(quarter_days, _DAYS_IN_400_YEARS)
    quarter_days_in_century = floor_divide(remainder(quarter_days, _DAYS_IN_400_YEARS), 4) * 4 + 3
    year_of_last_march = century * 100 + floor_divide(quarter_days_in_century, _DAYS_IN_4_YEARS)
    days_since_march = floor_divide(remainder(quarter_days_in_century, _DAYS_IN_4_YEARS), 4)
    months_since_march = floor_divide(days_since_march * 5 + 2, _DAYS_IN_5_MONTHS)
    is_january_or_february = floor_divide(months_since_march, 10)

    year = year_of_last_march + is_january_or_february
    month = months_since_march + 3 - is_january_or_february * 12
    day = days_since_march - floor_divide(months_since_march * _DAYS_IN_5_MONTHS + 2, 5) + 1
    return year, month, day


def _new_years_day(year: Expr) -> Expr:
    """1 January of a year, in days since 1970."""
    past_years = year - 1
    leap_days = floor_divide(past_years, 4) - floor_divide(past_years, 100) + floor_divide(past_years, 400)
    return past_years * 365 + leap_days - _DAYS_FROM_YEAR_1_TO_1970
