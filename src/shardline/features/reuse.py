"""Whether a plan that was fitted on earlier data still suits today's."""

from typing import Any

import pyarrow.compute as pc

from shardline.features.plan import Node, Plan
from shardline.spec import ops

MOST_UNKNOWN = 0.05


def same(one: Plan, other: Plan) -> bool:
    """Whether they give the same features and labels for any row."""
    return _structure(one) == _structure(other) and _fitted(one) == _fitted(other)


def obstacle(earlier: Plan, fresh: Plan) -> str | None:
    """Why `earlier` cannot stand in for `fresh`, which was fitted on today's data. None if it can."""
    old, new = earlier.label, fresh.label
    if (old.column, old.task, old.classes) != (new.column, new.task, new.classes):
        return "the label or its classes have changed"
    # The earlier model can do without a time's order, and keep a `spread` that today's data has no need of.
    # Without a `spread` that is needed, it would learn nothing from that column.
    times = [name for name in fresh.extras if not isinstance(fresh.nodes[fresh.features[name]].op, ops.Spread)]
    absent = {name for name in times if name not in earlier.features}
    fresh = fresh.without(absent | {f"{name}_spread" for name in absent})
    earlier = earlier.without(set(earlier.extras) - fresh.features.keys())
    if changed := sorted(earlier.features.keys() ^ fresh.features.keys()):
        return f"the feature {changed[0]!r} is {'new' if changed[0] in fresh.features else 'gone'}"
    if _structure(earlier) != _structure(fresh):
        return "the features or their columns have changed"
    if same(earlier, fresh):
        return None
    if fresh.module:
        return "a tensorflow-transform module is analysed anew; `features.plan` keeps one"
    if abs(new.mean - old.mean) > old.std:
        return "the label's mean has moved by more than its standard deviation"
    for was, now in zip(earlier.nodes, fresh.nodes, strict=True):
        if "centre" in (now.state or {}) and fresh.serving.values[now.args[0]].time:
            continue  # Times move on every night.
        if drift := _drift(was, now):
            return f"{now.key[2]!r} {drift}"
    return None


def _structure(plan: Plan) -> Any:
    return plan.inputs, list(plan.features.items()), [(node.op, node.args, node.as_text) for node in plan.nodes]


def _fitted(plan: Plan) -> Any:
    return (
        [node.state for node in plan.nodes],
        plan.module and plan.module.contents,
        plan.label.model_dump(exclude={"counts", "double"}),
    )


def _drift(earlier: Node, fresh: Node) -> str | None:
    old, new = earlier.state or {}, fresh.state or {}
    if isinstance(fresh.op, ops.Target):
        return "uses `target`, whose earlier fit has seen the labels of rows that are trained on again"
    if "centre" in new and abs(new["centre"] - old["centre"]) > old["scale"]:
        return "has moved by more than its spread"
    # A cross counts ids, which each fit numbers in its own way. Its columns are checked by their own vocabularies.
    if "table" in new and new["count"] and not isinstance(fresh.op, ops.Cross):
        known = pc.is_in(new["table"]["value"], old["table"]["value"])
        share = (pc.sum(new["table"]["count"].filter(pc.invert(known))).as_py() or 0) / new["count"]
        if share > MOST_UNKNOWN:
            return f"has new categories in {share:.0%} of its values"
    return None
