"""A model's `derive`, on the rows of a request."""

from collections.abc import Mapping
from functools import lru_cache

import pyarrow as pa

from shardline.errors import SettingError
from shardline.serving.rows.errors import RowError
from shardline.spec.params import Params
from shardline.spec.source import SourceSettings
from shardline.tables.expressions import Expressions
from shardline.tables.source import Batch, ReadLog, ReadStopped

_MOST_SCHEMAS = 32


class Deriver:
    def __init__(self, derive: Mapping[str, str], params: Params) -> None:
        self._settings = SourceSettings(uri="request", derive=derive)
        self._params = params
        self._checked = lru_cache(_MOST_SCHEMAS)(self._check)

    def _check(self, schema: pa.Schema) -> Expressions:
        return Expressions.check(self._settings, self._params, schema)

    def apply(self, table: pa.Table) -> pa.Table:
        if not self._settings.derive:
            return table
        try:
            expressions = self._checked(table.schema)
        except SettingError as error:
            raise RowError(0, str(error.key[-1]), error.problem) from None
        log = ReadLog(limit=0)
        try:
            batch, _, _ = expressions.apply(Batch.counted(table, 0), log)
        except ReadStopped:
            raise RowError(log.rejections[0].position, None, log.rejections[0].reason) from None
        return batch.table
