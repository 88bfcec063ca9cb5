"""A fitted calibration and threshold, as `model.json` stores them and as exported models apply them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, field_serializer

from shardline.spec.decision import CalibrationMethod, ThresholdSettings

if TYPE_CHECKING:
    from shardline.tasks.tensor_ops import ServingOps, Tensor
    from shardline.tensors.backends.arrow import Array

SMOOTHING = 1e-5
"""Added to a score before its logarithm. Without it, float32's rounding of 1 - p would decide a sure row's result."""


class Bend(BaseModel, frozen=True, defer_build=True):
    """For each class, a probability from which its curve is steeper than before, and by how much."""

    starts: tuple[float, ...]
    slopes: tuple[float, ...]


class Calibrator(BaseModel, frozen=True, defer_build=True):
    """From a model's scores to probabilities: `softmax(scale * log(scores + SMOOTHING) + biases)`.

    With two classes that is Platt's sigmoid of the log odds. `isotonic` then passes each class's probability through
    a rising line with `bends`, and divides the results by their sum.
    """

    method: CalibrationMethod
    scale: float
    biases: tuple[float, ...]
    bends: tuple[Bend, ...] = ()

    def apply(self, ops: ServingOps, scores: Tensor) -> Tensor:
        """Float64 probabilities, from scores of any float type."""
        zero = ops.constant(0, "float64")
        logarithms = ops.log(ops.maximum(ops.cast(scores, "float64"), zero) + SMOOTHING)
        probabilities = ops.softmax(logarithms * self.scale + ops.constant(self.biases, "float64"))
        if not self.bends:
            return probabilities
        heights = zero
        for bend in self.bends:
            beyond_start = ops.maximum(probabilities - ops.constant(bend.starts, "float64"), zero)
            heights = heights + beyond_start * ops.constant(bend.slopes, "float64")
        return heights / ops.row_sums(heights)

    def __call__(self, scores: Array) -> Array:
        """`apply`, in NumPy."""
        from shardline.tasks.backends.numpy import NumpyOps

        probabilities: Array = self.apply(NumpyOps(), scores)
        return probabilities


class Decision(BaseModel, frozen=True, defer_build=True):
    """What the `decision` section came to."""

    calibration: Calibrator | None = None
    threshold: float | None = None
    """The label is positive where the positive class's float32 probability is at least this."""
    rule: ThresholdSettings | None = None
    """How the threshold was chosen."""
    validation: dict[str, int | float] = {}
    """The number of rows that it was fitted on, and what it achieves on them."""

    @field_serializer("rule")
    def _as_in_the_pipeline_file(self, rule: ThresholdSettings | None) -> dict[str, Any] | None:
        return rule.model_dump(exclude_none=True) if rule else None

    def describe(self) -> str:
        """Like `sigmoid calibration, threshold 0.31 for the best f1`."""
        parts = []
        if self.calibration:
            parts.append(f"{self.calibration.method} calibration")
        if self.rule:
            parts.append(f"threshold {self.threshold} {self.rule.describe()}".rstrip())
        return ", ".join(parts)


def choose(ops: ServingOps, probabilities: Tensor, threshold: float | None) -> Tensor:
    """The place of the class that each row is given: the likeliest, or with a threshold the positive one from there."""
    if threshold is None:
        return ops.argmax(probabilities)
    return ops.at_least(ops.column(probabilities, 1), threshold)


def chosen_places(probabilities: Array, threshold: float | None) -> Array:
    """`choose`, in NumPy."""
    from shardline.tasks.backends.numpy import NumpyOps

    places: Array = choose(NumpyOps(), probabilities, threshold)
    return places
