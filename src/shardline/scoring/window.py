"""Keeping the window of rows that a model was trained on from narrowing the rows that it scores."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from shardline.spec.params import Params, params_filled
from shardline.spec.sql import params_in

_BOUNDS = ("start", "end")


@dataclass
class AppliedWindow:
    """The training settings that choose rows, as they apply to a batch."""

    settings: dict[str, Any] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    unasked_where: bool = False
    """Whether `where` applies although the caller said nothing of it."""


def for_batch(inherited: Mapping[str, Any], params: Params, given_params: Collection[str]) -> AppliedWindow:
    """A setting with parameters is the training window, and applies only if the caller gives one of them."""
    window = AppliedWindow()

    def left_as_in_training(names: list[str]) -> str:
        """Those of the parameters that the caller did not give, with their values."""
        return ", ".join(f"{name} = {params.get(name)}" for name in names if name not in given_params)

    where = inherited.get("where")
    if where:
        used = params_in(where)
        if not used:
            window.unasked_where = True
        elif not set(used) & set(given_params):
            window.settings["where"] = None
            window.notices.append(f"the `where` of training was not applied, since it is a window: {where}")
        elif left_as_in_training(used):
            window.warnings.append(
                f"`where` was applied with {left_as_in_training(used)}, as in training; `--param` gives others"
            )

    partition = dict(inherited.get("partition") or {})
    for bound in _BOUNDS:
        if partition.get(bound) is None:
            continue
        used = params_filled(str(partition[bound]))
        if not used:
            remedy = "`--set partition=null` reads all rows"
            window.warnings.append(f"only rows within `partition.{bound}: {partition[bound]}` were read; {remedy}")
        elif not set(used) & set(given_params):
            partition[bound] = None
            window.settings["partition"] = partition
            window.notices.append(f"the `partition.{bound}` of training was not applied, since it is a window")

    # The query's dialect is not known yet, and a parameter that is only mentioned in it does no harm here.
    queried = left_as_in_training([name for name in params if f":{name}" in inherited.get("query", "")])
    if queried:
        remedy = "`--param` gives others, and `--set table=NAME` scores a whole table"
        window.warnings.append(f"the query of training was run with its {queried}; {remedy}")
    return window
