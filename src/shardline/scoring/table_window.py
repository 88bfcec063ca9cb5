"""Keeping the window of training from hiding the rows that a join's table has got since.

Unlike a batch's, a table's `where` cannot just be left out: its other terms decide what the features are. So only the
window's end is lifted. For a join with a `time` its start never moves on, since a batch needs the history before it.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from shardline.scoring.window import AppliedWindow
from shardline.spec.params import Param, Params, fill, is_time, params_filled, parse_time
from shardline.spec.sql import params_in, replace_params, text_literal
from shardline.tables.sql.connection import connect
from shardline.tables.sql.tree import Node, Tree, arguments_of, enclosed, walk

_Role = Literal["start", "end", "other"]

_WHERE = ("source", "where")
_FAR_FUTURE = "2200-01-01"
"""Unlike infinity, it survives `year()` and a cast to any type of time."""
_LESS = ("COMPARE_LESSTHAN", "COMPARE_LESSTHANOREQUALTO")
_GREATER = ("COMPARE_GREATERTHAN", "COMPARE_GREATERTHANOREQUALTO")
_RISING_FUNCTIONS = ("+", "date_trunc", "epoch", "epoch_ms", "epoch_us", "timezone", "year")


@dataclass(frozen=True)
class BatchParams:
    """The parameters with which a batch is scored."""

    trained: Params
    values: Params
    """Those of training, under those of the caller or of the run."""
    given: Collection[str]
    """The names of those that the caller gave for this batch."""

    def is_time(self, name: str) -> bool:
        return is_time(str(self.trained.get(name))) and is_time(str(self.values.get(name)))

    def has_moved_on(self, name: str) -> bool:
        """Whether it is a time that is later now than it was in training."""
        if not self.is_time(name):
            return False
        return parse_time(str(self.values[name]), ()) > parse_time(str(self.trained[name]), ())


def for_table(
    inherited: Mapping[str, Any], params: BatchParams, is_lookup: bool, conditions: Collection[str] = ()
) -> AppliedWindow:
    """The settings of training that choose a table's rows, as they apply now.

    `inherited` may have the `uri`. `conditions` are those of the join's aggregates.
    """
    window = AppliedWindow()
    in_use = {"uri": params_filled(inherited.get("uri", ""))}
    # The query's dialect is not known yet, and a parameter that is only mentioned in it does no harm here.
    in_use["query"] = [name for name in params.values if f":{name}" in inherited.get("query", "")]
    in_use["derive"] = _params_in_any(inherited.get("derive", {}).values())
    if inherited.get("where"):
        in_use["where"] = _lift_where(window, inherited["where"], params, is_lookup)
    if inherited.get("partition"):
        _lift_partition(window, inherited["partition"], params, is_lookup)

    in_version = params_filled(inherited.get("version", ""))
    if in_version and set(in_version).isdisjoint(params.given):
        window.settings["version"] = None
        window.notices.append(f"the current version was read, in place of training's {inherited['version']}")
    if any(f":{name}" in inherited.get("fingerprint", "") for name in params.values):
        window.settings["fingerprint"] = None  # It may not look beyond the window.

    for key, names in in_use.items():
        _tell_of_unchanged(window, f"its `{key}`", names, params, remedy=f"`--param` or `source.{key}`")
    _tell_of_unchanged(window, "an aggregate's `where`", _params_in_any(conditions), params, remedy="`--param`")
    return window


def _params_in_any(expressions: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(name for sql in expressions for name in params_in(sql)))


def _tell_of_unchanged(
    window: AppliedWindow, setting: str, names: Collection[str], params: BatchParams, remedy: str
) -> None:
    """A parameter that is no time is more likely to choose a region or a product than a window."""
    left = [name for name in names if name not in params.given and params.values[name] == params.trained.get(name)]
    if not left:
        return
    values = ", ".join(f"{name} = {params.values[name]}" for name in left)
    remark = f"{setting} has {values}, as in training"
    if any(map(params.is_time, left)):
        window.warnings.append(f"{remark}, so it may lack newer rows; {remedy} gives another")
    else:
        window.notices.append(remark)


def _lift_partition(window: AppliedWindow, recorded: Mapping[str, Any], params: BatchParams, is_lookup: bool) -> None:
    partition = dict(recorded)
    in_start = params_filled(partition.get("start", ""))
    may_have_moved_on = any(params.has_moved_on(name) or not params.is_time(name) for name in in_start)
    if may_have_moved_on and not is_lookup:
        partition["start"] = fill(partition["start"], params.trained, ("source", "partition", "start"))
    in_end = params_filled(partition.get("end", ""))
    is_asked_for = is_lookup and not set(in_end).isdisjoint(params.given)
    if in_end and not is_asked_for:
        del partition["end"]
        window.notices.append("the `partition.end` of training was not applied, so that newer rows count")
    window.settings["partition"] = partition


def _lift_where(window: AppliedWindow, where: str, params: BatchParams, is_lookup: bool) -> list[str]:
    """Returns the parameters that still choose rows, other than as the window's start."""
    mentions = _mentions(where)
    has_end = any(role == "end" and params.is_time(name) for name, role in mentions)
    unchanged = []
    replacements = []
    lifted = set()
    for name, role in mentions:
        # A lookup has no `at` to end at. A time on both of its sides picks one state, as with valid_from and valid_to.
        # So does a start that belongs to no window, as in `valid_to > :end` alone.
        is_on_both_sides = any(other != role for same, other in mentions if same == name)
        picks_a_state = is_lookup and (is_on_both_sides or not has_end)
        is_asked_for = is_lookup and role == "end" and name in params.given
        if role == "other" or picks_a_state or is_asked_for or not params.is_time(name):
            unchanged.append(name)
            replacements.append(f":{name}")
        elif role == "end":
            lifted.add(name)
            replacements.append(_literal(_far_future_like(params.trained[name])))
        elif params.has_moved_on(name) and not is_lookup:
            replacements.append(_literal(params.trained[name]))
        else:
            replacements.append(f":{name}")

    in_order = iter(replacements)
    window.settings["where"] = replace_params(where, lambda _: next(in_order))
    if lifted:
        names = ", ".join(f":{name}" for name in sorted(lifted))
        window.notices.append(f"the `where` of training was applied with no end at {names}, so that newer rows count")
    return list(dict.fromkeys(unchanged))


def _far_future_like(time: Param) -> Param:
    """A time may be written like 20260131, to be compared with a column of such numbers or texts."""
    if not str(time).isdigit():
        return _FAR_FUTURE
    digits = _FAR_FUTURE.replace("-", "")
    return digits if isinstance(time, str) else int(digits)


def _literal(time: Param) -> str:
    return text_literal(time, "duckdb") if isinstance(time, str) else str(time)


def _mentions(where: str) -> list[tuple[str, _Role]]:
    """Each mention of a parameter in order, with what it is to the rows."""
    if not params_in(where):
        return []
    names: list[str] = []

    def numbered(name: str) -> str:
        names.append(name)
        return f"$mention_{len(names)}"

    with connect() as connection:
        root = Tree.of(connection, enclosed(replace_params(where, numbered)), _WHERE).root
    roles = dict(_bounds(root)) if root else {}
    return [(name, roles.get(f"mention_{number}", "other")) for number, name in enumerate(names, 1)]


def _bounds(node: Node) -> Iterator[tuple[str, _Role]]:
    """The parameters that bound a column in a comparison, which stands under nothing but AND and OR."""
    if node["class"] == "CONJUNCTION":
        for child in node["children"]:
            yield from _bounds(child)
    elif node["type"] == "COMPARE_BETWEEN":
        yield from _bounds_of_order(node["lower"], node["input"])
        yield from _bounds_of_order(node["input"], node["upper"])
    elif node["class"] == "COMPARISON" and node["type"] in _LESS:
        yield from _bounds_of_order(node["left"], node["right"])
    elif node["class"] == "COMPARISON" and node["type"] in _GREATER:
        yield from _bounds_of_order(node["right"], node["left"])


def _bounds_of_order(lesser: Node, greater: Node) -> Iterator[tuple[str, _Role]]:
    if _reads_a_column(lesser) and not _reads_a_column(greater):
        yield from ((name, "end") for name in _rising_with(greater))
    if _reads_a_column(greater) and not _reads_a_column(lesser):
        yield from ((name, "start") for name in _rising_with(lesser))


def _reads_a_column(node: Node) -> bool:
    return any(part["class"] == "COLUMN_REF" for part in walk(node))


def _rising_with(node: Node) -> list[str]:
    """The parameters with whose time an expression never falls. `month(:end)` is no end: a later one may be less."""
    if node["class"] == "PARAMETER":
        return [node["identifier"]]
    if node["class"] == "CAST":
        return _rising_with(node["child"])
    operands = []
    if node.get("function_name") in _RISING_FUNCTIONS:
        operands = arguments_of(node)
    elif node.get("function_name") == "-":
        operands = arguments_of(node)[:-1]
    return [name for operand in operands for name in _rising_with(operand)]
