"""What DuckDB tells of its own functions."""

import re
from collections import defaultdict
from functools import cache
from typing import NamedTuple


class _Function(NamedTuple):
    name: str
    stability: str | None
    parameters: list[str]
    macro_definition: str | None


@cache
def macro_copies() -> dict[str, int]:
    """For each macro, how often its definition uses the parameter that it uses most."""
    copies: dict[str, int] = {}
    for function in _functions():
        if function.macro_definition:
            words = re.findall(r"\w+", function.macro_definition)
            uses = [words.count(parameter) for parameter in function.parameters]
            copies[function.name] = max([copies.get(function.name, 1), *uses])
    return copies


@cache
def changing_functions() -> frozenset[str]:
    """The functions whose result may differ from call to call. `error` is marked so only to be called late."""
    stabilities = defaultdict(set)
    for function in _functions():
        if function.stability:
            stabilities[function.name].add(function.stability)
    return frozenset(name for name in stabilities if "CONSISTENT" not in stabilities[name] and name != "error")


@cache
def _functions() -> list[_Function]:
    """An entry for each overload."""
    import duckdb

    listing = "SELECT function_name, stability, parameters, macro_definition FROM duckdb_functions()"
    with duckdb.connect(config={"threads": 1}) as connection:
        return [_Function(*row) for row in connection.execute(listing).fetchall()]
