"""Which boosters a label needs. Most need one; a label of several quantiles or classes at once needs one for each."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from shardline.models.gbdt import objectives
from shardline.tasks.base import task_of

if TYPE_CHECKING:
    from shardline.tasks.label import Label
    from shardline.tasks.losses import Loss
    from shardline.tensors.backends.arrow import Array

# lambdarank learns only from pairs with a row above this rank: LightGBM's default, and what it advises for a cut-off.
_TRUNCATION = 30
_RANKS_PAST_CUTOFF = 3


@dataclass(frozen=True)
class Target:
    """What one booster learns."""

    parameters: dict[str, Any]
    """LightGBM's: the objective, and what goes with it."""
    column: int | None
    """Which of the label's columns, if the label has a shape."""
    offset: float
    """LightGBM rounds labels to float32. So it learns their distance from this, which is then added to its output."""

    def values(self, labels: Array) -> Array:
        """What LightGBM takes as labels, from those of the shards."""
        own = labels if self.column is None else labels[:, self.column]
        return own - self.offset


def targets_of(label: Label, options: Mapping[str, Any] = {}) -> list[Target]:
    """In the order of the scores' columns. `options` are those of `train`, which may name another objective."""
    targets = []
    for place, loss in enumerate(task_of(label).target_losses):
        parameters = _objective_parameters(loss, label, options)
        is_shifted = label.double and parameters["objective"] in objectives.SHIFTABLE
        targets.append(Target(parameters, place if label.shape else None, label.mean if is_shifted else 0.0))
    return targets


def _objective_parameters(loss: Loss, label: Label, options: Mapping[str, Any]) -> dict[str, Any]:
    parameters = objectives.parameters_of(loss, label)
    parameters["objective"] = objectives.named_in(options) or parameters["objective"]
    parameters |= {key: options[key] for key in objectives.PARAMETERS if key in options}
    if parameters["objective"] == "multiclass":
        parameters["num_class"] = len(label.classes)
    if parameters["objective"] == "lambdarank" and "lambdarank_truncation_level" not in options:
        parameters["lambdarank_truncation_level"] = max(_TRUNCATION, parameters["eval_at"] + _RANKS_PAST_CUTOFF)
    return parameters
