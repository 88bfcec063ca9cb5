"""Finding numbers that their ops crowd together, so that a network or float32 can no longer tell them apart.

`zscore` does that to a column with a wild value, a heavy tail or distant clusters. It is the default op, so such a
column gets a second feature from `spread`. The first stays, since it is right for a label that is linear in the column.
Other ops are the user's choice, and get a warning.
"""

from collections.abc import Collection, Iterator

import numpy as np
import pyarrow as pa

from shardline.features.graph import Node
from shardline.features.plan import Plan
from shardline.ops.shared.times import HOUR
from shardline.ops.spread import Spread
from shardline.tensors import expr, outliers
from shardline.tensors.backends import arrow
from shardline.tensors.backends.arrow import Array

# Against the standard deviation, a normal column's densest values are 2.5 wide, and a log-normal one's 0.7.
_NARROWEST = 0.2
# Density is measured over runs of neighbouring values: this many runs cover them all, unless those would be too short.
_RUNS = 200
_SHORTEST_RUN = 5
_WILD_RATIO = 3
# By how much wild values may multiply the standard deviation.
_MOST_INFLATION = 1.25
# Values that differ only past this many bits, as 0.1 + 0.2 and 0.3 do, count as one.
_SIGNIFICANT_BITS = 40
# As many values as LightGBM tells apart, and the share of them that may be lost.
_VALUES_TRIED = 255
_MOST_LOST = 0.1
_FEWEST_HOURS = 24


def spread_name(feature: str) -> str:
    """The name of the feature that is added beside a crowded one, if no other has it."""
    return f"{feature}_spread"


def with_spread_features(plan: Plan, sample: pa.Table, taken: Collection[str]) -> tuple[Plan, list[str]]:
    """The plan with an unfitted `spread` for each column that a lone `zscore` crowds, and notices.

    `sample` holds raw train rows. A name in `taken` is not used.
    """
    values = _SampleValues(plan, sample)
    spread = Spread()
    already_spread = {node.args for node in plan.nodes if node.op == spread}
    nodes = list(plan.nodes)
    added: dict[str, int] = {}
    notices = []
    for feature, node in _standardised_columns(plan).items():
        if node.args in already_spread:
            continue
        harm = _harm_of_standardising(node, values)
        if harm is None:
            continue
        name = spread_name(feature)
        while name in taken or name in plan.features or name in added:
            name += "_"
        added[name] = len(nodes)
        nodes.append(Node(op=spread, args=node.args, key=node.key))
        already_spread.add(node.args)
        notices.append(f"added {name!r}: `{node.op.name}` alone would {harm}")
    if not added:
        return plan, []
    return plan.changed(nodes=nodes, features=plan.features | added, extras=(*plan.extras, *added)), notices


def warnings(plan: Plan, sample: pa.Table) -> Iterator[str]:
    """Warn of the features whose ops merge the values of the sample, where no other feature keeps those apart."""
    values = _SampleValues(plan, sample)
    standardised = _standardised_columns(plan)
    last_nodes = [plan.nodes[index] for index in plan.features.values()]
    kept_apart = {node.args[0] for node in last_nodes if node.op.evens_out}
    kept_apart |= {node.args[0] for node in standardised.values()}  # These have a `spread` if they need one.

    for name, index in plan.features.items():
        node = plan.nodes[index]
        if name in standardised:
            continue
        if node.op.rounds_times_to_hours:
            if node.args[0] not in kept_apart and _spans_few_hours(values.of_node(node.args[0])):
                problem = f"`{node.op.name}` gives most times in {name!r} the same hour, so their order is lost"
                yield f"{problem}; add `{name}_time: [{{column: {name}}}, zscore]` under `features.add`"
            continue

        rounded = node.args[0] if node.op.has_edges else index
        unscaled = _before_rescaling(plan, rounded)
        if unscaled in kept_apart or not plan.nodes[unscaled].op.keeps_units:
            continue
        if _share_merged(values.of_node(unscaled), values.of_node(rounded)) > _MOST_LOST:
            remedy = f"put `spread` before `{node.op.name}`" if node.op.has_edges else "scale it with `spread` alone"
            yield f"float32 merges many values of {name!r}, which lie too close together for their size; {remedy}"


class _SampleValues:
    """What a plan's expressions give for some rows, as flat arrays."""

    def __init__(self, plan: Plan, sample: pa.Table) -> None:
        self._plan = plan
        self._feeds = plan.feeds(sample)

    def of_node(self, index: int) -> Array:
        return self._run(self._plan.serving.values[index].expr)

    def of_raw_column(self, index: int) -> Array:
        """The numbers of a raw column's node, infinite ones included."""
        unbounded = self._plan.training.values[index].unbounded
        assert unbounded is not None
        return self._run(unbounded)

    def _run(self, wanted: expr.Expr) -> Array:
        (values,) = arrow.run([wanted], self._feeds)
        return np.ravel(values)


def _standardised_columns(plan: Plan) -> dict[str, Node]:
    """The features that only standardise a raw column, each with its node."""
    standardised = {}
    for name, index in plan.features.items():
        node = plan.nodes[index]
        if node.op.standardises and plan.nodes[node.args[0]].op.raw_column is not None:
            standardised[name] = node
    return standardised


def _before_rescaling(plan: Plan, index: int) -> int:
    """The nearest node, from this one back, that does more than rescale another."""
    while plan.nodes[index].op.rescales:
        index = plan.nodes[index].args[0]
    return index


def _harm_of_standardising(node: Node, values: _SampleValues) -> str | None:
    """What a fitted node would do wrong to its raw column, as the end of a sentence."""
    assert node.state is not None
    numbers = values.of_raw_column(node.args[0])
    is_finite = np.abs(numbers) < expr.LARGEST
    is_infinite = ~is_finite & ~np.isnan(numbers)
    if is_finite.any() and is_infinite.any():
        return "take its infinite values for missing ones"
    distinct, counts = np.unique(numbers[is_finite], return_counts=True)
    if len(distinct) < 2 or node.state["constant"]:
        return None
    std = node.state["scale"]
    if _densest_width(distinct) < _NARROWEST * std or _is_inflated(distinct, counts, std):
        return "crowd most values together, since some lie far from the rest"
    return None


def _densest_width(distinct: Array) -> float:
    """How wide the values would be if all lay as close together as the densest tenth."""
    shortest_run = max(1, min(_SHORTEST_RUN, len(distinct) // 3))
    run = max(shortest_run, len(distinct) // _RUNS)
    widths = np.sort(distinct[run:] - distinct[:-run])
    return float(widths[len(widths) // 10] * (len(distinct) - 1) / run)


def _is_inflated(distinct: Array, counts: Array, std: float) -> bool:
    """Whether wild values have raised the standard deviation enough to pull a linear model's slope down."""
    low, high = outliers.tame_range(distinct, counts, _WILD_RATIO)
    is_tame = (distinct >= low) & (distinct <= high)
    if is_tame.all():
        return False
    standardised = (distinct[is_tame] - low) / std
    tame_variance = np.cov(standardised, fweights=counts[is_tame], ddof=0)
    return bool(tame_variance * _MOST_INFLATION**2 < 1)


def _share_merged(before: Array, after: Array) -> float:
    """Of distinct values that are evenly spaced in rank, the share that `after` loses as float32."""
    is_present = ~np.isnan(before)
    fractions, exponents = np.frexp(before[is_present])
    significant = np.ldexp(np.round(fractions * 2.0**_SIGNIFICANT_BITS), exponents - _SIGNIFICANT_BITS)
    _, first_rows = np.unique(significant, return_index=True)
    if not len(first_rows):
        return 0
    stride = max(1, len(first_rows) // _VALUES_TRIED)
    tried = first_rows[::stride]
    with np.errstate(over="ignore"):
        rounded = after[is_present][tried].astype(np.float32)
    return 1 - len(np.unique(rounded)) / len(tried)


def _spans_few_hours(seconds: Array) -> bool:
    times = np.unique(seconds[~np.isnan(seconds)])
    hours = len(np.unique(times // HOUR))
    return hours < min(_FEWEST_HOURS, len(times) / 2)
