"""Which boosters a label needs. Most need one; a label of several quantiles or classes at once needs one for each."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from shardline.lazy import np
from shardline.models.gbdt import objectives
from shardline.tasks.base import task_of

if TYPE_CHECKING:
    from shardline.tasks.label import Label
    from shardline.tasks.losses import Loss
    from shardline.tensors.backends.arrow import Array

# lambdarank learns only from pairs with a row above this rank: LightGBM's default, and what it advises for a cut-off.
_TRUNCATION = 30
_RANKS_PAST_CUTOFF = 3
# With fewer held-out rows expected on the far side of a quantile, a correction would be mostly noise.
_FEWEST_ROWS_BEYOND = 10


@dataclass(frozen=True)
class Target:
    """What one booster learns."""

    parameters: dict[str, Any]
    """LightGBM's: the objective, and what goes with it."""
    column: int | None
    """Which of the label's columns, if the label has a shape."""
    offset: float
    """LightGBM rounds labels to float32. So it learns their distance from this, which is then added to its output."""
    quantile: float | None = None
    """The share of labels that must stay below its output, where the task promises that."""

    def values(self, labels: Array) -> Array:
        """What LightGBM takes as labels, from those of the shards."""
        own = labels if self.column is None else labels[:, self.column]
        return own - self.offset

    def is_absent_from(self, labels: Array) -> bool:
        """Whether it learns one class of a set, and none of these rows has that class."""
        return self.column is not None and not labels[:, self.column].any()

    def correction(self, errors: Array, weights: Array | None) -> float:
        """What to add to the booster's output, given by how much the labels of held-out rows exceed it.

        Trees draw a quantile towards the train rows' own labels, so on new rows their intervals are too narrow. This
        constant leaves the right share of the held-out labels below, and is also the one with the least loss.
        """
        if self.quantile is None or len(errors) * min(self.quantile, 1 - self.quantile) < _FEWEST_ROWS_BEYOND:
            return 0
        return float(np.quantile(errors, self.quantile, weights=weights, method="inverted_cdf"))


def targets_of(label: Label, options: Mapping[str, Any] = {}) -> list[Target]:
    """In the order of the scores' columns. `options` are those of `train`, which may name another objective."""
    task = task_of(label)
    targets = []
    for place, loss in enumerate(task.target_losses):
        parameters = _objective_parameters(loss, label, options)
        is_shifted = label.double and parameters["objective"] in objectives.SHIFTABLE
        target = Target(
            parameters=parameters,
            column=place if label.shape else None,
            offset=label.mean if is_shifted else 0.0,
            quantile=loss.parameter if loss.name == "quantile" and not task.takes_objective else None,
        )
        targets.append(target)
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
