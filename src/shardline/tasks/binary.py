"""Binary classification: the label is one of two classes, of which the last is the positive one."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from shardline.errors import SettingError, unknown
from shardline.tasks import curves
from shardline.tasks.classification import Classification
from shardline.tasks.curves import Curves
from shardline.tasks.decision import chosen_places
from shardline.tasks.losses import Loss
from shardline.tasks.metrics import ACCURACY, AUC, AVERAGE_PRECISION, F1, LOG_LOSS, PRECISION, RECALL, Metric
from shardline.tasks.multiclass import Multiclass
from shardline.tasks.truth import Truth, takes_truth

if TYPE_CHECKING:
    from shardline.spec.features import LabelSettings
    from shardline.tasks.label import Label
    from shardline.tasks.survey import LabelSurvey
    from shardline.tensors.backends.arrow import Array

_USUAL_POSITIVES = ("1", "true", "yes", "y", "t")
_MOST_CLASSES_SHOWN = 6


class Binary(Classification):
    name = "binary"
    metrics: ClassVar[Mapping[str, Metric]] = {
        "auc": AUC,
        "average_precision": AVERAGE_PRECISION,
        "accuracy": ACCURACY,
        "precision": PRECISION,
        "recall": RECALL,
        "f1": F1,
        "log_loss": LOG_LOSS,
    }
    losses = (Loss("binary_log_loss"),)
    takes_positive = True
    takes_calibration = True
    takes_threshold = True
    precedence = 2

    @classmethod
    def suits(cls, settings: LabelSettings, survey: LabelSurvey) -> bool:
        has_two_values = survey.is_listed and len(survey.rows_by_value) == 2
        return has_two_values or settings.positive is not None

    @classmethod
    def task_for_classes(cls, count: int) -> str:
        return cls.name if count == 2 else Multiclass.name

    @classmethod
    def ordered_classes(cls, settings: LabelSettings, survey: LabelSurvey) -> list[str]:
        classes = super().ordered_classes(settings, survey)
        if len(classes) != 2:
            shown = ", ".join(map(repr, classes[:_MOST_CLASSES_SHOWN]))
            if len(classes) > _MOST_CLASSES_SHOWN:
                shown += ", ..."
            raise SettingError(("label",), f"a binary label has two classes, but {survey.column!r} has {shown}")
        if settings.positive is None:
            return sorted(classes, key=lambda name: name.lower() in _USUAL_POSITIVES)
        positive = _class_named(settings.positive, classes)
        return sorted(classes, key=lambda name: name == positive)

    def pinned_settings(self) -> dict[str, Any]:
        return super().pinned_settings() | {"positive": self.label.classes[-1]}

    @property
    def explained_name(self) -> str:
        return self.label.classes[-1]

    @takes_truth
    def curves(self, truth: Truth | Array, predictions: Array) -> Curves:
        truth = Truth.of(truth)
        of_positive = predictions[:, 1]
        chosen = chosen_places(predictions, self.label.threshold)
        return Curves(
            calibration=curves.calibration(of_positive, truth.labels, truth.weights),
            roc=curves.roc(truth.labels, of_positive, truth.weights),
            precision_recall=curves.precision_recall(truth.labels, of_positive, truth.weights),
            confusion=curves.confusion(self.label.classes, truth.labels.astype(int), chosen, truth.weights),
        )

    def is_comparable(self, other: Label) -> bool:
        return super().is_comparable(other) and other.classes == self.label.classes


def _class_named(name: str, classes: list[str]) -> str:
    """The class of that name, or else the only one that differs from it just in case or in a last `.0`."""
    if name in classes:
        return name
    alike = [candidate for candidate in classes if _loosely(candidate) == _loosely(name)]
    if len(alike) != 1:
        raise SettingError(("label", "positive"), unknown("class", name, classes))
    return alike[0]


def _loosely(name: str) -> str:
    return name.lower().removesuffix(".0")
