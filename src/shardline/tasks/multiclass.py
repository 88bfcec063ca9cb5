"""Multiclass classification: the label is one of any number of classes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

from shardline.tasks import curves
from shardline.tasks.classification import Classification
from shardline.tasks.curves import Curves
from shardline.tasks.losses import Loss
from shardline.tasks.metrics import ACCURACY, AUC, LOG_LOSS, MACRO_F1, Metric
from shardline.tasks.survey import MOST_GUESSED_CLASSES
from shardline.tasks.truth import Truth, takes_truth

if TYPE_CHECKING:
    from shardline.spec.features import LabelSettings
    from shardline.tasks.survey import LabelSurvey
    from shardline.tensors.backends.arrow import Array
    from shardline.tensors.expr import Expr


class Multiclass(Classification):
    name = "multiclass"
    metrics: ClassVar[Mapping[str, Metric]] = {
        "accuracy": ACCURACY,
        "macro_f1": MACRO_F1,
        "auc": AUC,
        "log_loss": LOG_LOSS,
    }
    losses = (Loss("log_loss"),)
    takes_calibration = True
    precedence = 1

    @classmethod
    def suits(cls, settings: LabelSettings, survey: LabelSurvey) -> bool:
        """Text, or a few whole numbers."""
        if not survey.is_numeric:
            return True
        are_few = survey.is_listed and len(survey.rows_by_value) <= MOST_GUESSED_CLASSES
        return are_few and all(value.lstrip("-").isdigit() for value in survey.rows_by_value)

    @property
    def target_shape(self) -> tuple[int, ...]:
        return (len(self.label.classes),)

    def targets(self, encoded: Expr) -> list[Expr]:
        """For each class, 1 in its rows and 0 in the others."""
        from shardline.tensors import expr

        places = range(len(self.label.classes))
        return [expr.cast(expr.equal(encoded, place), "float64") for place in places]

    @takes_truth
    def curves(self, truth: Truth | Array, predictions: Array) -> Curves:
        truth = Truth.of(truth)
        chosen = predictions.argmax(axis=1)
        return Curves(
            calibration=curves.calibration(predictions.max(axis=1), chosen == truth.labels, truth.weights),
            confusion=curves.confusion(self.label.classes, truth.labels.astype(int), chosen, truth.weights),
        )
