"""Decoding a request's JSON quickly, and finding the cell to blame when that fails."""

import json
import math
import re
import sys
from collections.abc import Callable, Iterator
from typing import Annotated, Any, TypeVar

import msgspec
import pydantic_core

from shardline.serving.refusals import RequestError

T = TypeVar("T")

Path = tuple[str | int, ...]
"""The keys and indices that lead to a value."""

DEEPEST_CELL = 8
_SURROGATE = re.compile("[\ud800-\udfff]")
_Finite = Annotated[float, msgspec.Meta(ge=-sys.float_info.max, le=sys.float_info.max)]


def _nested(depth: int) -> Any:
    scalar = bool | int | _Finite | str | None
    if depth == 0:
        return scalar
    inner = _nested(depth - 1)
    return scalar | list[inner] | dict[str, inner]  # type: ignore[valid-type]


Cell: Any = _nested(DEEPEST_CELL)
"""Any JSON value of bounded depth. As a type, it has msgspec check the depth."""


def decode(body: bytes, wanted: type[T], blame: Callable[[Any], None], form: str) -> T:
    """The body as the wanted type, of which `form` is an example.

    Neither library says in which column it failed. So a body that they refuse is parsed again, leniently, and shown
    to `blame`, which raises a RequestError if it finds the place.
    """
    try:
        # msgspec's own parser takes 200 times as long over 1e308, which is how the exports spell a missing number.
        return msgspec.convert(pydantic_core.from_json(body, allow_inf_nan=False), wanted)
    except msgspec.ValidationError as error:
        problem = f"the body has the wrong form ({error})"
    except ValueError as error:
        problem = f"the body is not JSON ({error})"

    try:
        document = json.loads(body.decode(errors="surrogateescape"), parse_int=float)
    except RecursionError:
        problem = f"the body is nested too deeply, where a cell may have {DEEPEST_CELL} levels"
    except ValueError:
        pass
    else:
        blame(document)
    raise RequestError(f"{problem}; send {form}")


def faults(value: Any, path: Path = ()) -> Iterator[tuple[Path, str]]:
    """Where a leniently parsed value is not a `Cell`, and why."""
    if isinstance(value, float) and math.isnan(value):
        yield path, "NaN is not JSON; send null for a missing value"
    elif isinstance(value, float) and math.isinf(value):
        yield path, "the number is infinite, or too large for 64 bits; send a finite one, or null"
    elif isinstance(value, str) and _SURROGATE.search(value):
        yield path, "the text has a lone surrogate, or bytes that are not UTF-8"
    elif isinstance(value, list | dict) and len(path) == DEEPEST_CELL:
        yield path, f"the value is nested more than {DEEPEST_CELL} levels deep"
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from faults(item, (*path, index))
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from faults(key, (*path, key))
            yield from faults(item, (*path, key))
