"""Whether a plan that was fitted on earlier data still suits today's."""

from typing import Any

from shardline.features.crowding import spread_name
from shardline.features.plan import Plan


def same(first: Plan, second: Plan) -> bool:
    """Whether they give the same features and labels for any row."""
    return _structure(first) == _structure(second) and _fitted_values(first) == _fitted_values(second)


def obstacle(earlier: Plan, fresh: Plan) -> str | None:
    """Why `earlier` cannot stand in for `fresh`, which was fitted on today's data. None if it can."""
    if _label_identity(earlier) != _label_identity(fresh):
        return "the label or its classes have changed"
    earlier, fresh = _without_optional_extras(earlier, fresh)
    unshared = earlier.features.keys() ^ fresh.features.keys()
    if unshared:
        name = min(unshared)
        return f"the feature {name!r} is {'new' if name in fresh.features else 'gone'}"
    if _structure(earlier) != _structure(fresh):
        return "the features or their columns have changed"
    if same(earlier, fresh):
        return None
    if fresh.module:
        return "a tensorflow-transform module is analysed anew; `features.plan` keeps one"
    if abs(fresh.label.mean - earlier.label.mean) > earlier.label.std:
        return "the label's mean has moved by more than its standard deviation"
    return _why_a_node_is_stale(earlier, fresh)


def _without_optional_extras(earlier: Plan, fresh: Plan) -> tuple[Plan, Plan]:
    """Both plans, without the extra features in which they may differ.

    The earlier model can do without a time's order, and keep a `spread` that today's data has no need of.
    Without a `spread` that is needed, it would learn nothing from that column.
    """
    new_times = set(fresh.extras) - fresh.added_spreads - earlier.features.keys()
    fresh = fresh.without(new_times | {spread_name(name) for name in new_times})
    return earlier.without(set(earlier.extras) - fresh.features.keys()), fresh


def _why_a_node_is_stale(earlier: Plan, fresh: Plan) -> str | None:
    for earlier_node, node in zip(earlier.nodes, fresh.nodes, strict=True):
        if earlier_node.state is None or node.state is None:
            continue
        reason = node.op.why_stale(earlier_node.state, node.state, fresh.serving.arguments(node))
        if reason:
            return f"{node.feature_name!r} {reason}"
    return None


def _label_identity(plan: Plan) -> dict[str, Any]:
    return plan.label.model_dump(include={"column", "task", "classes", "settings"})


def _structure(plan: Plan) -> Any:
    nodes = [(node.op, node.args, node.as_text) for node in plan.nodes]
    return plan.inputs, list(plan.features.items()), nodes


def _fitted_values(plan: Plan) -> Any:
    states = [node.state for node in plan.nodes]
    module_files = plan.module.contents if plan.module else None
    return states, module_files, plan.label.model_dump(exclude={"counts", "facts", "double"})
