"""From the sums of trees to a task's scores, in NumPy, ONNX and TensorFlow, and number by number.

A booster's raw output is first standardised into a total, `[rows, outputs]`, which is what a `Forest` adds up to.
Totals of several models may be averaged. The link then turns a total into scores.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from shardline.models.gbdt.objectives import LOG_LINK
from shardline.tasks.base import task_of
from shardline.tasks.label import Label
from shardline.tensors import expr, scalars
from shardline.tensors.backends.arrow import Array

if TYPE_CHECKING:
    from shardline.tensors.backends.onnx import Builder, Name

Kind = Literal["identity", "sorted", "log", "logistic", "sigmoids", "softmax"]


@dataclass(frozen=True)
class Link:
    """
    | kind | the total holds |
    | --- | --- |
    | identity | the label in standard deviations from its mean |
    | sorted | the same for each of several quantiles, which may cross until they are sorted |
    | log | the logarithm of the label over its mean |
    | logistic | the positive class's logit |
    | sigmoids | a logit for each class, of which a row may have any number |
    | softmax | a logit for each class, of which a row has one |
    """

    kind: Kind
    label: Label

    @classmethod
    def of(cls, objective: str, label: Label) -> Link:
        """That of boosters with this objective of LightGBM's."""
        if objective == "binary":
            return cls("sigmoids" if label.shape else "logistic", label)
        if objective == "multiclass":
            return cls("softmax", label)
        if objective in LOG_LINK:
            return cls("log", label)
        if objective == "quantile" and len(task_of(label).target_losses) > 1:
            return cls("sorted", label)
        return cls("identity", label)

    @property
    def centre(self) -> float:
        """The raw output whose total is 0."""
        return float(np.log(self.label.mean)) if self.kind == "log" else self.label.mean

    @property
    def unit(self) -> float:
        """How far the raw output moves when the total moves by 1."""
        return 1 if self.kind == "log" else self.label.std

    def total(self, raw: Array) -> Array:
        """Of the boosters' outputs with `raw_score=True`, side by side, and with each one's offset added."""
        return (raw - self.centre) / self.unit

    def scores(self, total: Array) -> Array:
        from scipy.special import expit, softmax

        scores: Array
        match self.kind:
            case "identity":
                scores = total
            case "sorted":
                scores = np.sort(total, axis=1)
            case "log":
                scores = np.expm1(total) * self._mean_in_deviations
            case "logistic":
                scores = np.hstack([1 - expit(total), expit(total)])
            case "sigmoids":
                scores = expit(total)
            case "softmax":
                scores = softmax(total, axis=1)
        return scores

    def in_onnx(self, builder: Builder, total: Name) -> Name:
        """Of a float32 total. The scores are float64 for `log`, and otherwise float32."""
        match self.kind:
            case "identity":
                return total
            case "sorted":
                return _sorted_in_onnx(builder, total, len(task_of(self.label).target_losses))
            case "log":
                change = builder.subtract(builder.node("Exp", builder.cast(total, "float64")), builder.constant(1))
                return builder.multiply(change, builder.constant(self._mean_in_deviations))
            case "logistic":  # The other class gets a logit of 0.
                logits = builder.multiply(total, builder.tensor(np.array([0, 1], np.float32)))
                return builder.node("Softmax", logits, axis=1)
            case "sigmoids":  # ONNX Runtime's Sigmoid gives only noise below 1e-7, which would reorder a rare class.
                odds_against = builder.node("Exp", builder.node("Neg", total))
                return builder.node("Reciprocal", builder.add(odds_against, builder.tensor(np.float32(1))))
            case "softmax":
                return builder.node("Softmax", total, axis=1)

    def in_tensorflow(self, total: Any) -> Any:
        import tensorflow as tf

        match self.kind:
            case "identity":
                return total
            case "sorted":
                return tf.sort(total, axis=1)
            case "log":
                return tf.math.expm1(total) * self._mean_in_deviations
            case "logistic":
                return tf.nn.softmax(tf.concat([tf.zeros_like(total), total], axis=1))
            case "sigmoids":
                return tf.sigmoid(total)
            case "softmax":
                return tf.nn.softmax(total)

    def in_scalars(self, totals: list[expr.Expr]) -> list[expr.Expr]:
        """Of one row's totals, for a label that needs only one booster."""
        match self.kind:
            case "identity":
                return totals
            case "log":
                return [(expr.exp(totals[0]) - 1) * self._mean_in_deviations]
            case "logistic":
                return [scalars.sigmoid(-totals[0]), scalars.sigmoid(totals[0])]
            case "softmax":
                return scalars.softmax(totals)
            case "sorted" | "sigmoids":
                raise NotImplementedError("the formats without tensors refuse a label with several targets")

    @property
    def _mean_in_deviations(self) -> float:
        return self.label.mean / self.label.std


def _sorted_in_onnx(builder: Builder, total: Name, columns: int) -> Name:
    from onnx import helper

    ascending = f"{total}_sorted"
    inputs = [total, builder.tensor([columns])]
    builder.nodes.append(helper.make_node("TopK", inputs, [ascending, f"{total}_places"], axis=1, largest=0))
    return ascending
