"""Boosting that starts from the logits of the texts' linear model, so that the trees need only correct those.

From nothing, trees would have to learn that model's sum again in steps, which they do badly for many classes.
"""

from functools import reduce
from operator import add
from typing import Any

from shardline.models.gbdt.targets import targets_of
from shardline.models.matrix.layout import Matrix
from shardline.tasks.label import Label
from shardline.tensors import expr
from shardline.tensors.backends import arrow
from shardline.tensors.backends.arrow import Array

# Where the start is already sure of its rows, a leaf has little curvature, and without a penalty it takes a wild step.
_LEAF_PENALTY = 20
# With no other column there is little to correct, and a few small trees find nearly all of it.
_WITH_TEXT_ALONE = {"num_leaves": 4, "learning_rate": 0.2, "num_iterations": 50, "early_stopping_round": 10}


class TextStart:
    def __init__(self, matrix: Matrix, label: Label) -> None:
        self.places = matrix.text_places if label.is_one_class else []
        """For each text, the columns that hold its logits. Empty where boosting starts as it always does."""
        self._is_alone = len(self.places) == len(matrix.parts)
        self._is_softmax_of_two = bool(self.places) and targets_of(label)[0].parameters.get("num_class") == 2

    def __bool__(self) -> bool:
        return bool(self.places)

    @property
    def default_parameters(self) -> dict[str, Any]:
        if not self:
            return {}
        return {"lambda_l2": _LEAF_PENALTY, **(_WITH_TEXT_ALONE if self._is_alone else {})}

    def expression(self, feed: str) -> expr.Expr:
        """The float64 logits `[rows, outputs]`, from the feed that holds the matrix."""
        values = expr.cast(expr.feed(feed), "float64")
        logits = reduce(add, [expr.take_columns(values, places) for places in self.places])
        if self._is_softmax_of_two:  # A text has only the second class's logit, so the first gets 0.
            return logits * expr.constants([0, 1])
        return logits

    def logits(self, values: Array) -> Array | None:
        if not self:
            return None
        (logits,) = arrow.run([self.expression("matrix")], lambda _: values)
        return logits

    def added_to(self, total: Array, values: Array) -> Array:
        """The total of a model that was trained from these logits, with them."""
        logits = self.logits(values)
        return total if logits is None else total + logits

    def init_score(self, values: Array) -> Array | None:
        """The logits as LightGBM takes them: flat, class after class."""
        logits = self.logits(values)
        return None if logits is None else logits.ravel(order="F")
