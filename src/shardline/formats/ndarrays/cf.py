"""Stored values as the CF conventions mean them: masked first, then unpacked, and then read as times.

xarray's `decode_cf` keeps values outside the valid range and NetCDF's default fill (9.97e36), and makes floats of
integers that have a fill value, so that 2^60 + 1 is read as 2^60.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardline.formats.ndarrays import cf_times
from shardline.formats.ndarrays.attributes import DEFAULT_FILLS
from shardline.formats.ndarrays.values import to_arrow
from shardline.formats.ndarrays.variables import Variable
from shardline.spec.numbers import numbers_in

_Mask = NDArray[np.bool_]


@dataclass
class Decoder:
    """Decodes one variable, and keeps what the user should be told of it."""

    variable: Variable
    netcdf: bool
    encoding: str
    out_of_range: int = 0
    """How many values only the valid range has masked."""
    notice: str | None = None

    def decode(self, stored: NDArray[Any]) -> pa.Array:
        """The meaning of some of the variable's values, which have one dimension."""
        if stored.dtype.kind not in "iuf":
            return to_arrow(stored, encoding=self.encoding)
        stored = stored.astype(stored.dtype.newbyteorder("="), copy=False)
        packed = self._with_declared_sign(stored)
        values = self._unpacked(packed)
        missing = self._is_fill(stored, packed)
        outside = self._is_outside_range(stored.dtype, packed, values)
        if outside is not None:
            self.out_of_range += int((outside & ~missing).sum())
            missing |= outside

        if self.variable.text("dtype") == "bool":
            return to_arrow(values.astype(bool), missing)
        if cf_times.holds_times(self.variable):
            times, self.notice = cf_times.decode(self.variable, values, missing)
            return times
        return to_arrow(values, missing)

    def _is_fill(self, stored: NDArray[Any], packed: NDArray[Any]) -> _Mask:
        is_fill = np.zeros(len(stored), bool)
        fills = self._numbers("_FillValue")
        default = DEFAULT_FILLS.get(stored.dtype.str[1:])
        if self.netcdf and not len(fills) and default is not None:
            is_fill |= stored == stored.dtype.type(default)
        for fill in (*fills, *self._numbers("missing_value")):
            is_fill |= packed == self._as_stored(fill, stored.dtype)
        return is_fill

    def _unpacked(self, packed: NDArray[Any]) -> NDArray[Any]:
        """The values times `scale_factor`, plus `add_offset`. They are float32 if all three fit that."""
        scale = self._numbers("scale_factor")
        offset = self._numbers("add_offset")
        if (scale == 1).all() and not offset.any():
            return packed
        values_fit = packed.itemsize <= 2 or packed.dtype == np.float32
        attributes_fit = all(attribute.itemsize == 4 for attribute in (scale, offset) if len(attribute))
        with np.errstate(over="ignore"):
            values: NDArray[Any] = packed.astype(np.float32 if values_fit and attributes_fit else np.float64)
            values *= scale[0] if len(scale) else 1
            values += offset[0] if len(offset) else 0
        return values

    def _is_outside_range(self, stored: np.dtype[Any], packed: NDArray[Any], values: NDArray[Any]) -> _Mask | None:
        """None if the variable has no valid range."""
        valid_range = self._numbers("valid_range")
        if len(valid_range) == 2:
            lowest = valid_range[:1]
            highest = valid_range[1:]
        else:
            lowest = self._numbers("valid_min")
            highest = self._numbers("valid_max")
        if not len(lowest) and not len(highest):
            return None

        outside = np.zeros(len(values), bool)
        for is_beyond, bound in ((np.less, lowest), (np.greater, highest)):
            if not len(bound):
                continue
            # The conventions want the range in stored units, but one in floats beside integers is not.
            if bound.dtype.kind == "f" and stored.kind != "f":
                outside |= is_beyond(values, bound[0])
            else:
                outside |= is_beyond(packed, self._as_stored(bound[0], stored))
        return outside

    def _numbers(self, attribute: str) -> NDArray[Any]:
        """An attribute's numbers, which some files write as text."""
        value = self.variable.attributes.get(attribute, ())
        return np.asarray(numbers_in(value) if isinstance(value, str) else value)

    def _with_declared_sign(self, stored: NDArray[Any]) -> NDArray[Any]:
        """Classic NetCDF has no unsigned integers, so `_Unsigned` says how to take their bits."""
        kind = {"true": "u", "false": "i"}.get(self.variable.text("_Unsigned").lower())
        if kind is None or stored.dtype.kind not in "iu":
            return stored
        return stored.view(f"{kind}{stored.itemsize}")

    def _as_stored(self, number: Any, stored: np.dtype[Any]) -> Any:
        """An attribute's number, rounded or signed as the values are."""
        if stored.kind == "f":
            with np.errstate(over="ignore"):
                return stored.type(number)
        if number.dtype.kind in "iu" and np.iinfo(stored).min <= int(number) <= np.iinfo(stored).max:
            return self._with_declared_sign(np.array([number], stored))[0]
        return number
