"""`target`: target encoding that does not leak, since a train row's value comes from the labels of the other folds.

The task says which numbers are averaged, here called targets: the value, the positive class's share, or for several
classes the share of each.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from shardline.lazy import np, pa, pc
from shardline.ops.base import DRAW_FEED, LABEL_FEED, Arguments, State, Unsuitable, Value
from shardline.ops.shared.categories import FIRST_KNOWN_ID, CategoricalOp, Keys, known_rows
from shardline.tensors import expr
from shardline.tensors.expr import Expr
from shardline.tensors.statistics import Counts, Statistic

if TYPE_CHECKING:
    from shardline.tensors.backends.arrow import Array

MOST_CLASSES = 32


class Target(CategoricalOp):
    """The mean label of the category. A train row gets the mean of the other folds, never its own label."""

    name = "target"

    smoothing: Annotated[float, Field(gt=0)] = 20
    """How many rows of the overall mean are mixed into each category's mean."""
    folds: Annotated[int, Field(ge=2, le=20)] = 5
    """How many folds the train split is cut into."""

    def statistic(self, args: Arguments) -> Statistic:
        """For each category and fold: its rows, then the sum of each target."""
        if args.value.shape:
            raise Unsuitable("cannot encode lists or tensors")
        if len(args.task.label.classes) > MOST_CLASSES:
            raise Unsuitable(f"gives a number per class, and takes up to {MOST_CLASSES} classes")
        keys = Keys.of(args.value)
        targets = args.task.targets(expr.feed(LABEL_FEED))
        addends = []
        for fold in range(self.folds):
            in_fold = expr.cast(expr.equal(self._fold_of_row(), fold), "float64")
            addends.append(in_fold)
            addends += [in_fold * target for target in targets]
        return Counts([keys.expr, *addends], keys.missing)

    def fit(self, summary: pa.Table) -> State:
        known = known_rows(summary)
        is_known = pc.is_in(summary["value"], known["value"].combine_chunks())
        missing_sums = self._sums(summary.filter(pc.invert(is_known))).sum(axis=0, keepdims=True)
        unknown_sums = np.zeros_like(missing_sums)
        sums_by_id = np.concatenate([missing_sums, unknown_sums, self._sums(known)])

        # What the rows of each fold may know, and last, what rows outside the train split may.
        all_folds = sums_by_id.sum(axis=1, keepdims=True)
        visible = np.concatenate([all_folds - sums_by_id, all_folds], axis=1)
        totals = visible.sum(axis=0)
        prior = totals[:, 1:] / np.maximum(totals[:, :1], 1)
        means = (visible[..., 1:] + self.smoothing * prior) / (visible[..., :1] + self.smoothing)

        means_by_id = means.reshape(len(means), -1)
        known_means = pa.FixedSizeListArray.from_arrays(means_by_id[FIRST_KNOWN_ID:].ravel(), means_by_id.shape[1])
        return {
            "table": pa.table({"value": known["value"], "means": known_means}),
            "others": means_by_id[:FIRST_KNOWN_ID].tolist(),
        }

    def apply(self, state: State, args: Arguments) -> Value:
        known = state["table"]
        means_per_id = self.folds + 1
        shape = args.task.target_shape
        flat_means = np.append(state["others"], known["means"].combine_chunks().flatten().to_numpy())
        means = flat_means.reshape(FIRST_KNOWN_ID + len(known), means_per_id, *shape)

        ids = Keys.of(args.value).ids(known)
        if args.training:
            place = expr.cast(ids, "float64") * means_per_id + self._fold_of_row()
            encoded = expr.gather(means.reshape(-1, *shape), expr.cast(place, "int64"))
        else:
            encoded = expr.gather(means[:, -1], ids)
        return replace(args.value.numbers(encoded), shape=shape)

    def why_stale(self, earlier: State, fresh: State, args: Arguments) -> str:
        return "uses `target`, whose earlier fit has seen the labels of rows that are trained on again"

    def _fold_of_row(self) -> Expr:
        return expr.floor(expr.feed(DRAW_FEED) * self.folds)

    def _sums(self, counts: pa.Table) -> Array:
        """Of shape [category, fold, 1 + targets]: the rows, then each target's sum."""
        columns = [counts[name].to_numpy() for name in counts.column_names if name.startswith("sum_")]
        return np.stack(columns, axis=1).reshape(len(counts), self.folds, len(columns) // self.folds)
