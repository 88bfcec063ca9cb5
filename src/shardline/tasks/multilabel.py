"""Multi-label classification: a row has any number of the classes, and each class gets a probability of its own."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar

from pydantic import field_validator

from shardline.errors import SettingError
from shardline.lazy import np, pa, pc
from shardline.spec.base import Section
from shardline.spec.demands import Demand
from shardline.tasks import class_names, curves, set_metrics
from shardline.tasks.base import Output, Task
from shardline.tasks.classification import numeric_order, probability_columns
from shardline.tasks.curves import Curves
from shardline.tasks.label import Label
from shardline.tasks.losses import Loss
from shardline.tasks.metrics import Metric
from shardline.tasks.set_metrics import THRESHOLD
from shardline.tasks.truth import Truth, takes_truth

if TYPE_CHECKING:
    from shardline.spec.features import LabelSettings
    from shardline.tasks.survey import LabelSurvey, SetSurvey
    from shardline.tasks.tensor_ops import ServingOps, Tensor, TrainingOps
    from shardline.tensors.backends.arrow import Array
    from shardline.tensors.expr import Expr

MOST_CLASSES = 1_000
"""Shards hold a number for each class in every row, and trees need a booster for each."""
_KEY = ("label",)
_UNKNOWN = -1


class MultilabelSettings(Section):
    """For `multilabel`."""

    separator: str | None = None
    """In a column of text, what stands between a row's classes. A list column needs none."""

    @field_validator("separator")
    @classmethod
    def _not_empty(cls, separator: str | None) -> str | None:
        if separator == "":
            raise ValueError('is empty; put it in quotes, as in "|", since YAML reads a bare | as an empty text')
        return separator


class Multilabel(Task):
    """Shards hold 1 or 0 for each class, and a network gives a logit for each."""

    name = "multilabel"
    Settings = MultilabelSettings
    metrics: ClassVar[Mapping[str, Metric]] = set_metrics.METRICS
    losses = (Loss("binary_log_loss"),)
    estimator_type = "classifier"
    predictions_name = "probabilities"
    scores_name = "probabilities"
    takes_objective = False
    takes_sets = True
    precedence = 0

    @classmethod
    def demands(cls, settings: MultilabelSettings) -> Sequence[Demand]:
        return (Demand.SEVERAL_TARGETS,)

    @classmethod
    def check_type(cls, settings: MultilabelSettings, column: str, arrow_type: pa.DataType) -> None:
        from shardline.compute import arrays

        key = ("label", "separator")
        found = f"column {column!r} is {arrow_type}"
        if arrays.is_list(arrow_type):
            if settings.separator:
                raise SettingError(key, f"is for text, and {found}; leave it out")
        elif not arrays.is_text(arrow_type):
            remedy = f"if its cells are text like 1,200, set `source.types.{column}` to `string`"
            raise SettingError(_KEY, f"{found}, and {cls.name} needs lists, or text with a `separator`; {remedy}")
        elif not settings.separator:
            raise SettingError(key, f'is needed, because {found}; set it to what stands between classes, such as "|"')

    @classmethod
    def parse(cls, settings: MultilabelSettings, values: pa.Array) -> pa.Array:
        from shardline.compute import arrays
        from shardline.tasks import sets

        if settings.separator and arrays.is_text(values.type):
            return sets.split(values, settings.separator)
        return values

    @classmethod
    def suits(cls, settings: LabelSettings, survey: LabelSurvey) -> bool:
        return True

    @classmethod
    def fit(cls, settings: LabelSettings, survey: LabelSurvey) -> tuple[Label, list[str]]:
        """The classes are those of all splits, so that every row can be encoded."""
        assert survey.sets
        _check_classes(survey, survey.sets)
        are_integers = all(name.removeprefix("-").isdecimal() for name in survey.rows_by_value)
        classes = sorted(survey.rows_by_value, key=numeric_order if are_integers else str)
        shares = [survey.train_rows_by_value[name] / survey.sets.train_rows for name in classes]
        label = Label(column=survey.column, task=cls.name, classes=tuple(classes), shape=(len(classes),))

        warnings = []
        respelled = class_names.respelled_in_sets(survey.column, survey.rows_by_value)
        if respelled:
            warnings.append(respelled)
        unlearnt = [name for name in classes if not survey.train_rows_by_value[name]]
        if unlearnt:
            names = class_names.first_few(map(repr, unlearnt))
            warnings.append(f"the model cannot learn a class of {survey.column!r} that no train row has: {names}")
        # A text file has no empty list, and its blank cells are read as missing.
        if settings.part(MultilabelSettings).separator and survey.sets.unlabelled_rows and not survey.sets.empty_rows:
            warnings.append(class_names.blank_sets(survey.column, survey.sets.unlabelled_rows))
        return label.model_copy(update={"facts": {"shares": shares}}), warnings

    def encode(self, values: pa.Array) -> Array:
        """As float32 `[rows, classes]`. A row with no label, or with an unknown class, is marked in every column."""
        from shardline.compute import arrays
        from shardline.tasks import sets

        lists = self.parse(self.settings, values)
        has_class, has_unknown = sets.indicators(lists, self.label.classes)
        encoded = has_class.astype(np.float32)
        encoded[has_unknown] = _UNKNOWN
        encoded[arrays.mask(lists.is_null())] = np.nan
        return encoded

    def is_unknown(self, encoded: Array) -> Array:
        return np.equal(encoded[:, 0], _UNKNOWN)

    @property
    def target_shape(self) -> tuple[int, ...]:
        return self.label.shape

    def targets(self, encoded: Expr) -> list[Expr]:
        from shardline.tensors import expr

        return [expr.cast(expr.take_columns(encoded, place), "float64") for place in range(self.logit_count)]

    @property
    def logit_count(self) -> int:
        return len(self.label.classes)

    @property
    def target_losses(self) -> tuple[Loss, ...]:
        return self.losses * self.logit_count

    def loss(self, ops: TrainingOps, logits: Tensor, labels: Tensor) -> Tensor:
        return ops.mean(ops.softplus(logits) - labels * logits, axis=1)

    def activate(self, ops: TrainingOps, logits: Tensor) -> Tensor:
        return ops.sigmoid(logits)

    def pool(self, ops: TrainingOps, logits: Tensor) -> Tensor:
        """Logits of the members' mean probabilities."""
        return ops.logsumexp(-ops.softplus(-logits), axis=1) - ops.logsumexp(-ops.softplus(logits), axis=1)

    def loss_of_scores(self, scores: Array, labels: Array) -> Array:
        return set_metrics.log_losses(labels, scores)

    @property
    def outputs(self) -> tuple[Output, ...]:
        return Output("probabilities", "float32", self.label.shape), Output("label", "string", self.label.shape)

    def serve(self, ops: ServingOps, scores: Tensor) -> dict[str, Tensor]:
        """`label` has a cell for each class, as servers take no ragged tensors: its name if it is given, or else ""."""
        places = ops.at_least(scores, THRESHOLD) * ops.constant(list(range(1, self.logit_count + 1)), "int64")
        return {"probabilities": scores, "label": ops.take(("", *self.label.classes), places)}

    def contradiction(self, outputs: Mapping[str, Array]) -> str | None:
        given = np.where(outputs["probabilities"] >= THRESHOLD, np.array(self.label.classes, object), "")
        return "names other classes than its probabilities do" if (outputs["label"] != given).any() else None

    @property
    def written_outputs(self) -> tuple[Output, ...]:
        return self.outputs[::-1]

    def readable_columns(self, columns: dict[str, pa.Array]) -> dict[str, pa.Array]:
        """`label` holds only the classes that are given, and is spelled as the source spells them."""
        from shardline.tasks import sets

        given = sets.canonical(columns["label"])
        separator = self.settings.separator
        return columns | {"label": pc.binary_join(given, separator) if separator else given}

    def flat_columns(self, predictions: pa.Table) -> dict[str, pa.Array]:
        return probability_columns(self.label.classes, predictions)

    def baseline(self, rows: int) -> Array:
        """The share of the train split's rows that have each class."""
        return np.broadcast_to(np.array(self.label.facts["shares"]), (rows, self.logit_count))

    def label_weighted_by(self, train: Truth) -> Label:
        shares = [train.mean(column) for column in train.labels.T]
        return self.label.model_copy(update={"facts": {"shares": shares}})

    @takes_truth
    def ranks_above_chance(self, truth: Truth | Array, predictions: Array, confidence: float) -> bool:
        from shardline.tasks.uncertainty import estimate

        gain = estimate(self.metrics["macro_auc"], truth, predictions, self.baseline(len(truth)))
        return gain is not None and gain.value > gain.margin(confidence)

    @takes_truth
    def curves(self, truth: Truth | Array, predictions: Array) -> Curves:
        truth = Truth.of(truth)
        has_class, probabilities, weights = set_metrics.cases(truth, predictions)
        return Curves(
            calibration=curves.calibration(probabilities, has_class, weights),
            roc=curves.roc(has_class.astype(np.int8), probabilities, weights),
            by_class=set_metrics.by_class(self.label.classes, truth, predictions),
        )

    def align(self, predictions: Array, other: Label) -> Array:
        """A class that the other model does not know gets the baseline's probability.

        With 0, that model's loss would be so large as to hide a new model that is worse on all other classes.
        """
        places = {name: place for place, name in enumerate(other.classes)}
        aligned = self.baseline(len(predictions)).astype(predictions.dtype)
        for place, name in enumerate(self.label.classes):
            if name in places:
                aligned[:, place] = predictions[:, places[name]]
        return aligned


def _check_classes(survey: LabelSurvey, sets: SetSurvey) -> None:
    column = f"column {survey.column!r}"
    classes = survey.rows_by_value
    if not survey.is_listed or len(classes) > MOST_CLASSES:
        problem = f"{column} has over {MOST_CLASSES:,} classes, the limit for {Multilabel.name}"
        raise SettingError(_KEY, f"{problem}; group or drop the rare ones with `source.derive`")
    if sets.has_repeats and classes.keys() <= {"0", "1"}:
        raise SettingError(_KEY, class_names.indicator_lists(survey.column))
    if len(classes) < 2:
        found = f"only the class {next(iter(classes))!r}" if classes else "no class in any row"
        raise SettingError(_KEY, f"{column} has {found}, and {Multilabel.name} needs two; for one, use `task: binary`")
