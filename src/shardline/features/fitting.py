"""Fitting a designed plan on the train split, and settling the default features that depend on the data."""

from dataclasses import dataclass

import pyarrow as pa

from shardline.compute.beam import Beam
from shardline.compute.dataset import Dataset
from shardline.errors import SettingError
from shardline.features import crowding
from shardline.features.design import Design
from shardline.features.passes import fit_ready_nodes
from shardline.features.plan import Plan
from shardline.features.prose import is_prose
from shardline.features.sampling import Sampler
from shardline.features.survey import Survey

# A column is taken for an identifier if it has this many values, and this share of them is distinct.
_FEWEST_IDENTIFIERS = 20
_DISTINCT_SHARE_OF_IDENTIFIERS = 0.95
_MOST_NAMED = 10


@dataclass(frozen=True)
class Fitted:
    plan: Plan
    notices: list[str]
    warnings: list[str]
    sample: pa.Table | None = None
    """Train rows drawn at random, with the label and the plan's columns. None for a plan that was fitted earlier."""


def fit(design: Design, dataset: Dataset, survey: Survey, max_list_length: int, beam: Beam) -> Fitted:
    """Fit every node. The plan is not pruned, so the indices in `design.module_args` still hold."""
    train_rows = survey.rows("train")
    plan, list_notices = _with_list_lengths(design.plan, survey, max_list_length)
    rows_by_class = dict(zip(plan.label.classes, plan.label.counts, strict=False))  # Sets have classes, and no counts.
    sampler = Sampler.of(plan, dataset.columns([plan.label.column, *plan.columns]), train_rows, rows_by_class)
    pass_number = 1
    plan, sample = fit_ready_nodes(plan, dataset, survey, beam, pass_number, sampler)
    assert sample is not None
    plan, spread_notices = crowding.with_spread_features(plan, sample, set(dataset.schema.names))
    while plan.training.statistics:
        pass_number += 1
        plan, _ = fit_ready_nodes(plan, dataset, survey, beam, pass_number)
    prose = [name for name in design.unless_identifier if is_prose(sample[name])]
    plan, default_notices = _without_useless_defaults(plan, design, train_rows, prose)

    notices = [*design.notices, *list_notices, *spread_notices, *default_notices]
    if not plan.features and not design.module_args:
        raise SettingError(("features",), "no column is left to be a feature: " + "; ".join(notices))
    pruned = plan.pruned()
    empty, constant = _empty_and_constant(pruned)
    notices += [f"{name!r} has one value throughout the train split" for name in constant]
    warnings = [f"{_singular_subject(empty)} has no value in the train split"] if empty else []
    warnings += crowding.warnings(pruned, sample)
    for node in pruned.nodes:
        if node.state:
            notices += [f"{node.feature_name!r} {notice}" for notice in node.op.notices(node.state)]
            warnings += [f"{node.feature_name!r} {warning}" for warning in node.op.warnings(node.state)]
    return Fitted(plan, list(dict.fromkeys(notices)), warnings, sample)


def _with_list_lengths(plan: Plan, survey: Survey, max_list_length: int) -> tuple[Plan, list[str]]:
    """The plan with the length to which each list column is padded, and notices of those that are cut."""
    inputs = []
    notices = []
    for input in plan.inputs:
        if input.padded:
            longest = survey.longest[input.column]
            length = max(1, min(longest, max_list_length))
            input = input.model_copy(update={"shape": (length,)})
            if longest > max_list_length:
                notices.append(
                    f"lists in {input.column!r} have up to {longest:,} items, and are cut at {max_list_length:,}"
                    " (`features.max_list_length`)"
                )
        inputs.append(input)
    return plan.changed(inputs=inputs), notices


def _without_useless_defaults(plan: Plan, design: Design, train_rows: int, prose: list[str]) -> tuple[Plan, list[str]]:
    """The plan without indicators that never vary and without identifiers, and notices of identifiers and of prose."""
    states = [node.state or {} for node in plan.nodes]
    features = dict(plan.features)
    notices = []
    for name, index in design.unless_complete.items():
        if states[index]["count"] in (0, train_rows):
            del features[name]
    for name, index in design.unless_identifier.items():
        count = states[index]["count"]
        if count >= _FEWEST_IDENTIFIERS and states[index]["distinct"] >= _DISTINCT_SHARE_OF_IDENTIFIERS * count:
            del features[name]
            notices.append(f"left out {name!r}: its values hardly ever repeat, like an identifier's")
        if name in prose:
            notices.append(
                f"{name!r} reads like prose; to learn from its words, give it `[text]` in `features.columns`"
            )
    return plan.changed(features=features), notices


def _empty_and_constant(plan: Plan) -> tuple[list[str], list[str]]:
    """The features in which an op saw no value, and the others in which one saw a single value."""
    states = [(node.feature_name, node.state) for node in plan.nodes if node.state]
    empty = dict.fromkeys(name for name, state in states if state.get("count") == 0)
    constant = dict.fromkeys(name for name, state in states if state.get("constant") and name not in empty)
    return list(empty), list(constant)


def _singular_subject(names: list[str]) -> str:
    """The subject of a sentence in the singular, however many names there are."""
    if len(names) == 1:
        return repr(names[0])
    subject = "each of " + ", ".join(repr(name) for name in names[:_MOST_NAMED])
    if len(names) > _MOST_NAMED:
        subject += f" and {len(names) - _MOST_NAMED:,} more"
    return subject
