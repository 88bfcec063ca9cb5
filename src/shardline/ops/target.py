"""Target encoding that does not leak: a train row's value comes from the labels of the other folds."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.ops.base import DRAW_FEED, LABEL_FEED, Op, State, Unsuitable, Value
from shardline.ops.categories import Keys, known_rows
from shardline.spec import ops
from shardline.tensors import expr
from shardline.tensors.expr import Expr
from shardline.tensors.statistics import Counts, Statistic

_MOST_CLASSES = 32


class Target(Op[ops.Target]):
    """Gives the mean value, the positive class's share, or for several classes a vector of their shares."""

    takes = ("text", "id", "number")
    categorical = True

    def statistic(self, x: Value) -> Statistic:
        if x.shape:
            raise Unsuitable("cannot encode lists or tensors")
        if len(self.label.classes) > _MOST_CLASSES:
            raise Unsuitable(f"gives a number per class, and takes up to {_MOST_CLASSES} classes")
        label, keys = expr.feed(LABEL_FEED), Keys.of(x)
        targets = [label]
        if self.label.task == "multiclass":
            targets = [expr.cast(expr.equal(label, n), "float64") for n in range(len(self.label.classes))]
        folds = [expr.cast(expr.equal(self._fold(), n), "float64") for n in range(self.settings.folds)]
        sums = [sum_ for fold in folds for sum_ in (fold, *(fold * target for target in targets))]
        return Counts([keys.expr, *sums], keys.missing)

    def fit(self, summary: pa.Table) -> State:
        folds, smoothing, known = self.settings.folds, self.settings.smoothing, known_rows(summary)
        missing = summary.filter(pc.invert(pc.is_in(summary["value"], known["value"].combine_chunks())))

        def sums(table: pa.Table) -> np.ndarray:
            """Of shape [value, fold, 1 + target]: the rows, then each target's sum."""
            columns = [table[name].to_numpy() for name in table.column_names if name.startswith("sum_")]
            return np.stack(columns, axis=1).reshape(len(table), folds, len(columns) // folds)

        unseen = sums(missing).sum(axis=0, keepdims=True)
        by_id = np.concatenate([unseen, np.zeros_like(unseen), sums(known)])
        everything = by_id.sum(axis=1, keepdims=True)
        # What the rows of each fold may know, and last, what all other rows may.
        allowed = np.concatenate([everything - by_id, everything], axis=1)
        totals = allowed.sum(axis=0)
        prior = totals[:, 1:] / np.maximum(totals[:, :1], 1)
        means = (allowed[..., 1:] + smoothing * prior) / (allowed[..., :1] + smoothing)
        flat = means.reshape(len(means), -1)
        encoded = pa.FixedSizeListArray.from_arrays(flat[2:].ravel(), flat.shape[1])
        return {"table": pa.table({"value": known["value"], "means": encoded}), "others": flat[:2].tolist()}

    def apply(self, state: State, x: Value) -> Value:
        folds, known, others = self.settings.folds, state["table"], np.array(state["others"])
        means = np.append(others, known["means"].combine_chunks().flatten().to_numpy())
        shape = (others.shape[1] // (folds + 1),) if self.label.task == "multiclass" else ()
        means, ids = means.reshape(len(known) + 2, folds + 1, *shape), Keys.of(x).ids(known)
        if not self.training:
            return x.number(expr.gather(means[:, -1], ids), shape=shape)
        place = expr.cast(expr.cast(ids, "float64") * (folds + 1) + self._fold(), "int64")
        return x.number(expr.gather(means.reshape(-1, *shape), place), shape=shape)

    def _fold(self) -> Expr:
        return expr.floor(expr.feed(DRAW_FEED) * self.settings.folds)
