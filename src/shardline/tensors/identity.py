"""Naming a statistic by all that decides its summary of given rows, so that a summary can be found again."""

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash

from shardline.tensors import expr
from shardline.tensors.statistics import Statistic


class UnnameableError(TypeError):
    """A statistic holds an object of which it cannot be told whether it is the same on another night."""


def identity_of(statistic: Statistic, feeds: Mapping[str, Any]) -> Any:
    """Plain data that is equal only for statistics that summarise alike. `feeds` says what each feed holds.

    A fitted node's state is among the attributes of the expressions that follow it, and so is part of this.
    """
    steps = expr.ordered(statistic.of)
    places = {step: place for place, step in enumerate(steps)}
    calls = []
    for step in steps:
        attrs = feeds[step.attrs["name"]] if step.primitive == "feed" else step.attrs
        calls.append([step.primitive, [places[arg] for arg in step.args], _plain(attrs)])
    kind = type(statistic)
    slots = [name for name, _ in inspect.getmembers(kind, inspect.ismemberdescriptor)]
    settings = {name: getattr(statistic, name, None) for name in [*vars(statistic), *slots] if name != "of"}
    return [kind.__module__, kind.__qualname__, _plain(settings), calls, [places[step] for step in statistic.of]]


def _plain(value: Any) -> Any:
    if value is None or isinstance(value, str | bytes | int | float | np.number):
        return repr(value)  # JSON has no NaN.
    if isinstance(value, Mapping):
        return {repr(name): _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return [str(value.dtype), value.shape, xxhash.xxh3_128_hexdigest(value.tobytes())]
    if isinstance(value, pa.Array) and not pa.types.is_dictionary(value.type):
        serialised = pa.record_batch({"values": value}).serialize()
        return [str(value.type), xxhash.xxh3_128_hexdigest(serialised)]
    raise UnnameableError(type(value).__name__)
