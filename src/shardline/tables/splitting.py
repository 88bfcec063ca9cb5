"""Assigning rows to splits. A row's split depends on that row alone."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardline.compute import arrays
from shardline.errors import SettingError, unknown
from shardline.spec.params import Params, fill, parse_time
from shardline.spec.split import SplitSettings
from shardline.tables import row_hash, times
from shardline.tables.source import Batch, ReadLog, Rejection
from shardline.tables.typed import row_text

_NAMES = {"train": 0, "training": 0, "validation": 1, "valid": 1, "val": 1, "eval": 1, "dev": 1, "test": 2}
_NO_SPLIT = -1
_NEVER = np.iinfo(np.int64).max


@dataclass(frozen=True)
class Splitter:
    settings: SplitSettings
    starts: tuple[int, ...]
    """For a split by time: when validation and test start, in microseconds."""

    @classmethod
    def check(cls, settings: SplitSettings, params: Params, schema: pa.Schema) -> "Splitter":
        named = [(("key", index), name) for index, name in enumerate(settings.key)]
        for key, name in [*named, (("column",), settings.column), (("time",), settings.time)]:
            if name is not None and name not in schema.names:
                raise SettingError(("split", *key), unknown("column", name, schema.names))
        if settings.column and not arrays.is_text(kind := schema.field(settings.column).type):
            raise SettingError(("split", "column"), f"must hold train, validation or test, but is {kind}")
        if not settings.time:
            return cls(settings, ())
        kind = schema.field(settings.time).type
        if not (pa.types.is_timestamp(kind) or pa.types.is_date(kind)):
            raise SettingError(("split", "time"), f"must be a date or timestamp column, but is {kind}")

        def start(name: str, otherwise: int) -> int:
            text, key = getattr(settings, name), ("split", name)
            return otherwise if text is None else round(parse_time(fill(text, params, key), key).timestamp() * 1e6)

        test = start("test", _NEVER)
        if (validation := start("validation", test)) > test:
            raise SettingError(("split", "test"), "must not start before validation does")
        return cls(settings, (validation, test))

    @property
    def identity(self) -> Any:
        return [self.settings.model_dump(mode="json"), self.starts, row_hash.VERSION]

    def assign(self, raw: Batch, source: pa.Table, places: NDArray[np.int64], log: ReadLog) -> NDArray[Any]:
        """Each raw row's index in `SPLITS`, or -1 if it was rejected. `places` finds the rows in `source`."""
        settings, name = self.settings, self.settings.column or self.settings.time
        if name is None:
            # The whole row is hashed as the source gave it, so that a new `derive` moves nothing.
            keys = [raw.table[name] for name in settings.key]
            hashes = row_hash.of_key(keys) if keys else row_hash.of_row(source)[places]
            train, validation, test = settings.shares
            edges = [train if validation or test else 1, 1 - test]
            return np.searchsorted(edges, (hashes >> 11) / 2**53, side="right")
        column = raw.table[name]
        if settings.time:
            splits = np.searchsorted(self.starts, times.microseconds(column), side="right")
            splits[arrays.mask(column.is_null())] = _NO_SPLIT
        else:
            found = pc.index_in(pc.ascii_lower(arrays.decoded(column)), pa.array(list(_NAMES)))
            splits = np.array([*_NAMES.values(), _NO_SPLIT])[found.fill_null(len(_NAMES)).to_numpy()]
        for row in np.flatnonzero(splits == _NO_SPLIT):
            value = "no value" if not column[row].is_valid else repr(str(column[row]))
            reason = f"column {name!r} has {value}, which gives the row no split"
            remedy = "leave such rows out with `source.where`"
            log.reject(Rejection(int(raw.positions()[row]), reason, row_text(raw.table, row), remedy))
        return splits
