"""Finding numbers that their ops crowd together, so that a network or float32 can no longer tell them apart.

`zscore` does that to a column with a wild value, a heavy tail or distant clusters. It is the default op, so such a
column gets a second feature from `spread`. The first stays, since it is right for a label that is linear in the column.
Other ops are the user's choice, and get a warning.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from shardline.features.plan import Node, Plan
from shardline.spec import ops
from shardline.tensors import expr, outliers
from shardline.tensors.backends import arrow
from shardline.tensors.backends.arrow import Array, Text
from shardline.tensors.inputs import LARGEST

# Against the standard deviation, a normal column's densest values are 2.5 wide, and a log-normal one's 0.7.
_NARROWEST = 0.2
_WILD_RATIO = 3
_MOST_INFLATION = 1.25
_KEEP_ORDER = (ops.ZScore, ops.MinMax, ops.Robust, ops.Log1p)
_KEEP_UNITS = (ops.Column, ops.Impute, ops.Clip, ops.Difference)
# Values that differ only past this many bits, as 0.1 + 0.2 and 0.3 do, are one.
_MEANT_BITS = 40
# As many values as LightGBM tells apart, and the share of them that may be lost.
_VALUES_TRIED = 255
_MOST_LOST = 0.1
_FEWEST_HOURS = 24


def with_spread_features(fitted: Plan, sample: pa.Table, taken: Collection[str]) -> tuple[Plan, list[str]]:
    """The plan with an unfitted `NAME_spread` for each column that a lone `zscore` crowds, and notices.

    `sample` holds raw train rows. A name in `taken` is not used.
    """
    values = _Values(fitted, fitted.feeds(sample))
    nodes = list(fitted.nodes)
    has_spread = {node.args for node in nodes if isinstance(node.op, ops.Spread)}
    added: dict[str, int] = {}
    notices = []
    for name in _lone_zscores(fitted):
        node = nodes[fitted.features[name]]
        cause = None if node.args in has_spread else _cause(values, node)
        if not cause:
            continue
        spread = f"{name}_spread"
        while spread in taken or spread in fitted.features or spread in added:
            spread += "_"
        added[spread] = len(nodes)
        has_spread.add(node.args)
        nodes.append(Node(op=ops.Spread(), args=node.args, key=node.key))
        notices.append(f"added {spread!r}: `zscore` alone would {cause}")
    if not added:
        return fitted, []
    return fitted.changed(nodes=nodes, features=fitted.features | added, extras=(*fitted.extras, *added)), notices


def warnings(fitted: Plan, sample: pa.Table) -> Iterator[str]:
    """About the features whose ops merge the values of the sample, where no other feature keeps them."""
    values = _Values(fitted, fitted.feeds(sample))
    mended = set(_lone_zscores(fitted))
    kept = {fitted.nodes[fitted.features[name]].args[0] for name in mended}
    ends = [fitted.nodes[index] for index in fitted.features.values()]
    kept |= {node.args[0] for node in ends if isinstance(node.op, ops.Spread | ops.Quantile)}
    for name, index in fitted.features.items():
        node = fitted.nodes[index]
        if name in mended:
            continue
        if node.op == ops.Calendar():
            if node.args[0] not in kept and _spans_few_hours(values.of(node.args[0])):
                remedy = f"add `{name}_time: [{{column: {name}}}, zscore]` under `features.add`"
                yield f"`calendar` gives most times in {name!r} the same hour, so their order is lost; {remedy}"
            continue
        # `bucketize` rounds its input to float32.
        rounded = node.args[0] if isinstance(node.op, ops.Bucketize) else index
        start = rounded
        while isinstance(fitted.nodes[start].op, _KEEP_ORDER):
            (start,) = fitted.nodes[start].args
        if start in kept or not isinstance(fitted.nodes[start].op, _KEEP_UNITS):
            continue
        if _share_merged(values.of(start), values.of(rounded)) > _MOST_LOST:
            remedy = "put `spread` before `bucketize`" if rounded != index else "scale it with `spread` alone"
            yield f"float32 merges many values of {name!r}, which lie too close together for their size; {remedy}"


@dataclass(frozen=True)
class _Values:
    """What a plan's nodes give for some rows."""

    plan: Plan
    feeds: Callable[[str], Array | Text]

    def of(self, node: int) -> Array:
        return self.run(self.plan.serving.values[node].expr)

    def run(self, wanted: expr.Expr) -> Array:
        (values,) = arrow.run([wanted], self.feeds)
        return np.ravel(values)


def _lone_zscores(plan: Plan) -> Iterator[str]:
    """The features that are `zscore` of a raw column."""
    for name, index in plan.features.items():
        node = plan.nodes[index]
        if isinstance(node.op, ops.ZScore) and isinstance(plan.nodes[node.args[0]].op, ops.Column):
            yield name


def _cause(values: _Values, zscore: Node) -> str | None:
    """What the fitted `zscore` would do wrong, as the end of a sentence."""
    raw = values.plan.training.values[zscore.args[0]]
    assert raw.unbounded
    assert zscore.state
    numbers = values.run(raw.unbounded)
    finite = np.abs(numbers) < LARGEST
    distinct, counts = np.unique(numbers[finite], return_counts=True)
    if len(distinct) and (~finite & ~np.isnan(numbers)).any():
        return "take its infinite values for missing ones"
    if len(distinct) < 2 or zscore.state["constant"]:
        return None
    scale = zscore.state["scale"]
    if _densest_width(distinct) < _NARROWEST * scale or _is_inflated(distinct, counts, scale):
        return "crowd most values together, since some lie far from the rest"
    return None


def _densest_width(distinct: Array) -> float:
    """How wide the values would be if all lay as close together as the densest tenth."""
    step = max(1, len(distinct) // 200, min(5, len(distinct) // 3))
    widths = np.sort(distinct[step:] - distinct[:-step])
    return float(widths[len(widths) // 10] * (len(distinct) - 1) / step)


def _is_inflated(distinct: Array, counts: Array, scale: float) -> bool:
    """Whether wild values have raised the standard deviation enough to pull a linear model's slope down."""
    low, high = outliers.tame_range(distinct, counts, _WILD_RATIO)
    tame = (distinct >= low) & (distinct <= high)
    if tame.all():
        return False
    scaled = (distinct[tame] - low) / scale
    return bool(np.cov(scaled, fweights=counts[tame], ddof=0) * _MOST_INFLATION**2 < 1)


def _share_merged(before: Array, after: Array) -> float:
    """Of distinct values that are evenly spaced in rank, the share that `after` loses as float32."""
    present = ~np.isnan(before)
    fractions, exponents = np.frexp(before[present])
    meant = np.ldexp(np.round(fractions * 2.0**_MEANT_BITS), exponents - _MEANT_BITS)
    _, firsts = np.unique(meant, return_index=True)
    if not len(firsts):
        return 0
    tried = firsts[:: max(1, len(firsts) // _VALUES_TRIED)]
    with np.errstate(over="ignore"):
        rounded = after[present][tried].astype(np.float32)
    return 1 - len(np.unique(rounded)) / len(tried)


def _spans_few_hours(seconds: Array) -> bool:
    times = np.unique(seconds[~np.isnan(seconds)])
    hours = len(np.unique(times // 3600))
    return hours < min(_FEWEST_HOURS, len(times) / 2)
