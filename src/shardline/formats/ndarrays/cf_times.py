"""Times as the CF conventions store them: numbers with units like `days since 2000-01-01`, in some calendar."""

import datetime as dt
import re
import warnings
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardline.formats.ndarrays.attributes import TIME_TYPE
from shardline.formats.ndarrays.values import to_arrow
from shardline.formats.ndarrays.variables import Variable

_UNITS = re.compile(r"(?i)(?P<unit>\w+)\s+since\s+(?P<start>.+)")
# By a pattern for the unit's names.
_NANOSECONDS = {
    "nanoseconds?|ns": 1,
    "microseconds?|microsecs?|us": 10**3,
    "milliseconds?|millisecs?|msecs?|ms": 10**6,
    "seconds?|secs?|s": 10**9,
    "minutes?|mins?": 60 * 10**9,
    "hours?|hrs?|h": 3600 * 10**9,
    "days?|d": 86400 * 10**9,
}
_REAL_CALENDARS = ("standard", "gregorian", "proleptic_gregorian")
_CALENDARS_OF_REAL_DATES = ("noleap", "365_day")


def holds_times(variable: Variable) -> bool:
    return _UNITS.fullmatch(variable.text("units")) is not None


def decode(variable: Variable, counts: NDArray[Any], missing: NDArray[np.bool_]) -> tuple[pa.Array, str | None]:
    """The counts as timestamps, or else as text or as they are, with a notice that says why."""
    units = _UNITS.fullmatch(variable.text("units"))
    assert units is not None
    unit, start = units.groups()
    calendar = variable.text("calendar").lower() or "standard"
    if counts.dtype.kind == "f":
        missing = missing | ~np.isfinite(counts)
    else:
        missing = missing | (counts == np.iinfo(np.int64).min)  # That is NumPy's NaT, which xarray writes.
    filled = np.where(missing, 0, counts)

    step = _nanoseconds(unit) if calendar in _REAL_CALENDARS else None
    try:
        if step:
            epoch = _microseconds_until_1970(start, calendar)
        else:
            texts, places = _distinct_dates(filled, f"{unit} since {start}", calendar)
    except (ValueError, TypeError) as error:
        return to_arrow(counts, missing), f"{variable.name!r} stays a number of {unit} since {start}: {error}"

    if step:
        times = to_arrow(_instants(filled, step, epoch), missing)
        declared = {"date": pa.date32(), "timestamptz": pa.timestamp(times.type.unit, "UTC")}
        return times.cast(declared.get(variable.text(TIME_TYPE), times.type)), None
    if calendar in _CALENDARS_OF_REAL_DATES:
        return to_arrow(texts.astype("M8[us]")[places], missing), None
    notice = f"{variable.name!r} is text, because the {calendar} calendar has dates that a timestamp cannot hold"
    return pa.array(texts, pa.string()).take(pa.array(places, mask=missing)), notice


def _nanoseconds(unit: str) -> int | None:
    """A unit's length, if it has a fixed one."""
    return next((length for names, length in _NANOSECONDS.items() if re.fullmatch(names, unit.lower())), None)


def _microseconds_until_1970(start: str, calendar: str) -> int:
    import cftime

    with warnings.catch_warnings(action="ignore"):  # About the year zero.
        return int(cftime.date2num(dt.datetime(1970, 1, 1), f"microseconds since {start}", calendar))


def _distinct_dates(counts: NDArray[Any], units: str, calendar: str) -> tuple[NDArray[np.str_], NDArray[np.intp]]:
    """The distinct times as text, and the place of each count among them."""
    import cftime

    distinct, places = np.unique(counts, return_inverse=True)
    with warnings.catch_warnings(action="ignore"):  # About the year zero.
        # With one more count, the units are checked even where there is none.
        dates = cftime.num2date(np.append(distinct, 0), units, calendar)[:-1]
    return np.array([date.isoformat(" ") for date in dates], str), places


def _instants(counts: NDArray[Any], step: int, epoch: int) -> NDArray[Any]:
    """Counts as NumPy's times. `step` is in nanoseconds, and `epoch` is the microseconds from their start to 1970."""
    if step == 1:
        unit = "ns"
        epoch *= 1000
    else:
        unit = "us"
        step //= 1000
    if len(counts):
        farthest = max(abs(int(counts.min())), abs(int(counts.max())))
        if farthest * step + abs(epoch) >= 2**63:
            raise ValueError(f"its times, from {counts.min()} to {counts.max()}, are beyond what a timestamp can hold")
    if counts.dtype.kind != "f":
        return (counts.astype(np.int64) * step - epoch).view(f"M8[{unit}]")

    # A float cannot hold a third of a day exactly, so the time is rounded to what its digits can tell, or a second.
    precision = (np.spacing(np.abs(counts)).astype(float) * step).clip(1, 1e6)
    grain = 10 ** np.ceil(np.log10(precision))
    whole = np.floor(counts)
    fraction = np.round((counts - whole).astype(float) * step / grain) * grain
    return (whole.astype(np.int64) * step + fraction.astype(np.int64) - epoch).view(f"M8[{unit}]")
