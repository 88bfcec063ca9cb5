"""The column of `label.weight`. It travels in the shards like a feature, and is no part of the stored plan."""

from typing import Any

import pyarrow as pa

from shardline.errors import SettingError, unknown
from shardline.tensors import inputs
from shardline.tensors.backends.arrow import Array
from shardline.wording import counted

_KEY = ("label", "weight")


def check(column: str, schema: pa.Schema, typed: bool = True) -> None:
    if column not in schema.names:
        raise SettingError(_KEY, unknown("column", column, schema.names))
    described = inputs.describe(kind := schema.field(column).type)
    if typed and (not described or described[0] not in ("float", "int", "bool") or described[1]):
        raise SettingError(_KEY, f"column {column!r} is {kind}, and weights are numbers")


def summarise(values: pa.Array, labelled: Array) -> dict[str, int]:
    weights = inputs.as_numbers(values)[labelled]
    return {"negative": int((weights < 0).sum()), "missing": int((~(abs(weights) < inputs.LARGEST)).sum())}


def check_values(column: str, summaries: list[dict[str, Any]]) -> None:
    for fault in ("missing", "negative"):
        if rows := sum(summary[fault] for summary in summaries):
            remedy = "mend it with `source.derive`, or leave those rows out with `source.where`"
            raise SettingError(_KEY, f"{column!r} is {fault} in {counted(rows, 'labelled row')}; {remedy}")
