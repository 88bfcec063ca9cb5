"""Assigning rows to splits. A row's split depends on that row alone."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardline.compute import arrays
from shardline.errors import Key, SettingError, unknown
from shardline.spec.params import Params
from shardline.spec.split import SplitSettings
from shardline.tables import row_hash, times
from shardline.tables.row_text import row_text
from shardline.tables.source import Batch, ReadLog, Rejection

# What a column may call each split, with the split's index in `SPLITS`.
_SPLIT_NAMES = {"train": 0, "training": 0, "validation": 1, "valid": 1, "val": 1, "eval": 1, "dev": 1, "test": 2}
_NO_SPLIT = -1
_NEVER = np.iinfo(np.int64).max
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_FLOAT_BITS = 53


@dataclass(frozen=True)
class Splitter:
    settings: SplitSettings
    starts: tuple[int, ...]
    """For a split by time: when validation and test start, in microseconds."""

    @classmethod
    def check(cls, settings: SplitSettings, params: Params, schema: pa.Schema) -> "Splitter":
        """The splitter, if the settings suit raw rows of this schema."""
        for index, name in enumerate(settings.key):
            _column_type(schema, name, ("split", "key", index))
        if settings.column is not None:
            kind = _column_type(schema, settings.column, ("split", "column"))
            if not arrays.is_text(kind):
                raise SettingError(("split", "column"), f"must hold train, validation or test, but is {kind}")
        if settings.time is None:
            return cls(settings, ())

        kind = _column_type(schema, settings.time, ("split", "time"))
        if not (pa.types.is_timestamp(kind) or pa.types.is_date(kind)):
            raise SettingError(("split", "time"), f"must be a date or timestamp column, but is {kind}")
        starts = settings.starts(params, whole_days=pa.types.is_date(kind))
        return cls(settings, tuple(map(_microseconds, starts)))

    @property
    def identity(self) -> Any:
        """All that decides a row's split, but for `starts`."""
        if self.settings.time:
            return ["time", self.settings.time]
        return [self.settings.model_dump(mode="json", exclude_defaults=True), row_hash.VERSION]

    def extreme_times(self, rows: pa.Table) -> list[int]:
        """For a split by time, the rows' least and greatest time in microseconds, if they have any."""
        if self.settings.time is None:
            return []
        moments = times.microseconds(rows[self.settings.time].drop_null())
        return [int(moments.min()), int(moments.max())] if len(moments) else []

    def assign(self, raw: Batch, source: pa.Table, places: NDArray[np.int64], log: ReadLog) -> NDArray[Any]:
        """Each raw row's index in `SPLITS`, or -1 if it was rejected. `places` finds the rows in `source`."""
        name = self.settings.column or self.settings.time
        if name is None:
            return self._by_hash(raw.table, source, places)
        column = raw.table[name]
        splits = self._by_time(column) if self.settings.time else _by_name(column)
        for row in np.flatnonzero(splits == _NO_SPLIT):
            value = repr(str(column[row])) if column[row].is_valid else "no value"
            reason = f"column {name!r} has {value}, which gives the row no split"
            remedy = "leave such rows out with `source.where`"
            log.reject(Rejection(int(raw.positions()[row]), reason, row_text(raw.table, row), remedy))
        return splits

    def _by_hash(self, raw: pa.Table, source: pa.Table, places: NDArray[np.int64]) -> NDArray[Any]:
        if self.settings.key:
            hashes = row_hash.of_key([raw[name] for name in self.settings.key])
        else:
            # The whole row is hashed as the source gave it, so that a new `derive` moves nothing.
            hashes = row_hash.of_row(source)[places]
        fractions = (hashes >> (64 - _FLOAT_BITS)) / 2**_FLOAT_BITS
        train, validation, test = self.settings.shares
        train_end = train if validation or test else 1
        return np.searchsorted([train_end, 1 - test], fractions, side="right")

    def _by_time(self, column: pa.ChunkedArray) -> NDArray[Any]:
        splits = np.searchsorted(self.starts, times.microseconds(column), side="right")
        splits[arrays.mask(column.is_null())] = _NO_SPLIT
        return splits


def _by_name(column: pa.ChunkedArray) -> NDArray[Any]:
    places = pc.index_in(pc.ascii_lower(arrays.decoded(column)), pa.array(list(_SPLIT_NAMES)))
    splits = np.array([*_SPLIT_NAMES.values(), _NO_SPLIT])
    return splits[places.fill_null(len(_SPLIT_NAMES)).to_numpy()]


def _column_type(schema: pa.Schema, name: str, key: Key) -> pa.DataType:
    if name not in schema.names:
        raise SettingError(key, unknown("column", name, schema.names))
    return schema.field(name).type


def _microseconds(start: datetime | None) -> int:
    return _NEVER if start is None else (start - _EPOCH) // timedelta(microseconds=1)
