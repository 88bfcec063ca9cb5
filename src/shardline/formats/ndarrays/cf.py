"""Stored values as the CF conventions mean them: masked first, then unpacked, and then read as times."""

import datetime as dt
import re
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardline.formats.ndarrays.values import to_arrow
from shardline.formats.ndarrays.variables import Variable

SAMPLE_DIMENSION, TIME_TYPE = "shardline_sample_dimension", "shardline_type"
"""Attributes that Shardline writes: a file's default for that setting, and `date` or `timestamptz` for times."""
MESH_COORDINATES = ("node_coordinates", "edge_coordinates", "face_coordinates")
ATTRIBUTES = (
    *("_FillValue", "missing_value", "valid_min", "valid_max", "valid_range", "_Unsigned", "scale_factor"),
    *("add_offset", "units", "calendar", "coordinates", "bounds", "climatology", "grid_mapping", "dtype"),
    *("cf_role", *MESH_COORDINATES, SAMPLE_DIMENSION, TIME_TYPE),
)
# What NetCDF stores where nothing was written. Bytes have too few values to spare one.
DEFAULT_FILLS: dict[str, float] = {
    "i2": -32767,
    "u2": 65535,
    "i4": -2147483647,
    "u4": 4294967295,
    "i8": -9223372036854775806,
    "u8": 18446744073709551614,
    "f4": 9.9692099683868690e36,
    "f8": 9.9692099683868690e36,
}
_SINCE = re.compile(r"(?i)(\w+)\s+since\s+(.+)")
_NANOSECONDS = {
    "nanoseconds?|ns": 1,
    "microseconds?|microsecs?|us": 10**3,
    "milliseconds?|millisecs?|msecs?|ms": 10**6,
    "seconds?|secs?|s": 10**9,
    "minutes?|mins?": 60 * 10**9,
    "hours?|hrs?|h": 3600 * 10**9,
    "days?|d": 86400 * 10**9,
}
_REAL = ("standard", "gregorian", "proleptic_gregorian")
_WITH_REAL_DATES = ("noleap", "365_day")


@dataclass
class Decoder:
    variable: Variable
    netcdf: bool
    encoding: str
    out_of_range: int = 0
    """How many values only the valid range has masked."""
    notice: str | None = None

    def __call__(self, stored: NDArray[Any]) -> pa.Array:
        if stored.dtype.kind not in "iuf":
            return to_arrow(stored, encoding=self.encoding)
        stored = stored.astype(stored.dtype.newbyteorder("="), copy=False)
        missing, values = np.zeros(len(stored), bool), self._signed(stored)
        fills = self._numbers("_FillValue")
        if self.netcdf and not len(fills) and stored.dtype.str[1:] in DEFAULT_FILLS:
            missing |= stored == stored.dtype.type(DEFAULT_FILLS[stored.dtype.str[1:]])
        for fill in (*fills, *self._numbers("missing_value")):
            missing |= values == self._like(fill, stored.dtype)

        packed, scale, offset = values, self._numbers("scale_factor"), self._numbers("add_offset")
        if (scale != 1).any() or offset.any():
            narrow = stored.itemsize <= 2 or stored.dtype == np.float32
            single = narrow and all(factor.itemsize == 4 for factor in (scale, offset) if len(factor))
            with np.errstate(over="ignore"):
                values = values.astype(np.float32 if single else np.float64)
                values *= scale[0] if len(scale) else 1
                values += offset[0] if len(offset) else 0

        ends = self._numbers("valid_range")
        for end, beyond, bounds in (("valid_min", np.less, ends[:1]), ("valid_max", np.greater, ends[1:2])):
            for bound in bounds if len(ends) == 2 else self._numbers(end)[:1]:
                # The conventions want the range in stored units, but one in floats beside integers is not.
                unpacked = bound.dtype.kind == "f" and stored.dtype.kind != "f"
                outside = beyond(values, bound) if unpacked else beyond(packed, self._like(bound, stored.dtype))
                self.out_of_range += int((outside & ~missing).sum())
                missing |= outside

        if self.variable.text("dtype") == "bool":
            return to_arrow(values.astype(bool), missing)
        if since := _SINCE.fullmatch(self.variable.text("units")):
            missing |= ~np.isfinite(values) if values.dtype.kind == "f" else values == np.iinfo(np.int64).min
            if (times := self._times(np.where(missing, 0, values), missing, *since.groups())) is not None:
                return times
        return to_arrow(values, missing)

    def _numbers(self, name: str) -> NDArray[Any]:
        value = self.variable.attributes.get(name, ())
        if isinstance(value, str):
            value = [float(word) for word in re.findall(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?", value)]
        return np.asarray(value)

    def _signed(self, stored: NDArray[Any]) -> NDArray[Any]:
        wanted = {"true": "u", "false": "i"}.get(self.variable.text("_Unsigned").lower())
        return stored.view(f"{wanted}{stored.itemsize}") if wanted and stored.dtype.kind in "iu" else stored

    def _like(self, number: Any, stored: np.dtype[Any]) -> Any:
        """An attribute's number, rounded or signed as the values are."""
        if stored.kind == "f":
            with np.errstate(over="ignore"):
                return stored.type(number)
        if number.dtype.kind in "iu" and np.iinfo(stored).min <= int(number) <= np.iinfo(stored).max:
            return self._signed(np.array([number], stored))[0]
        return number

    def _times(self, values: NDArray[Any], missing: NDArray[np.bool_], unit: str, start: str) -> pa.Array | None:
        import cftime

        name, calendar = self.variable.name, self.variable.text("calendar").lower() or "standard"
        step = next((size for words, size in _NANOSECONDS.items() if re.fullmatch(words, unit.lower())), None)
        try:
            with warnings.catch_warnings(action="ignore"):  # About the year zero.
                if calendar in _REAL and step:
                    epoch = int(cftime.date2num(dt.datetime(1970, 1, 1), f"microseconds since {start}", calendar))
                else:
                    distinct, places = np.unique(values, return_inverse=True)
                    dates = cftime.num2date(np.append(distinct, 0), f"{unit} since {start}", calendar)[:-1]
        except (ValueError, TypeError) as error:
            self.notice = f"{name!r} stays a number of {unit} since {start}: {error}"
            return None
        if calendar in _REAL and step:
            times = to_arrow(_instants(values, step, epoch), missing)
            exact = {"date": pa.date32(), "timestamptz": pa.timestamp(times.type.unit, "UTC")}
            return times.cast(exact.get(self.variable.text(TIME_TYPE), times.type))
        texts = np.array([date.isoformat(" ") for date in dates], str)
        if calendar in _WITH_REAL_DATES:
            return to_arrow(texts.astype("M8[us]")[places], missing)
        self.notice = f"{name!r} is text, because the {calendar} calendar has dates that a timestamp cannot hold"
        return pa.array(texts, pa.string()).take(pa.array(places, mask=missing))


def _instants(values: NDArray[Any], step: int, epoch: int) -> NDArray[Any]:
    """`step` is in nanoseconds, and `epoch` is the microseconds from the count's start to 1970."""
    unit, step, epoch = ("ns", 1, epoch * 1000) if step == 1 else ("us", step // 1000, epoch)
    if len(values) and max(abs(int(end)) * step for end in (values.min(), values.max())) + abs(epoch) >= 2**63:
        raise ValueError(f"its times, from {values.min()} to {values.max()}, are beyond what a timestamp can hold")
    if values.dtype.kind != "f":
        return (values.astype(np.int64) * step - epoch).view(f"M8[{unit}]")
    # A float cannot hold a third of a day exactly, so the time is rounded to what its digits can tell, or a second.
    grain = 10 ** np.ceil(np.log10((np.spacing(np.abs(values)).astype(float) * step).clip(1, 1e6)))
    whole = np.floor(values)
    fraction = np.round((values - whole).astype(float) * step / grain) * grain
    return (whole.astype(np.int64) * step + fraction.astype(np.int64) - epoch).view(f"M8[{unit}]")
