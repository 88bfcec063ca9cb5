"""LightGBM's trees, stopped by the held-out fold."""

import math
import re
import time
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import lightgbm
import numpy as np

from shardline.models.ensemble.columns.design import MANY_IDS
from shardline.models.ensemble.learners.base import Bag, Cost, FoldModel, Limits
from shardline.models.ensemble.rows import Fold
from shardline.models.gbdt import boosting, defaults
from shardline.models.gbdt.forest import Forest
from shardline.models.gbdt.links import Link
from shardline.models.gbdt.targets import Target, targets_of
from shardline.models.matrix.table import Table
from shardline.models.search.objective import Params
from shardline.tasks.label import Label
from shardline.tensors.backends.arrow import Array

_FIXED = {
    "bagging_freq": 1,
    "cat_smooth": 10,
    "min_data_per_group": 20,
    "deterministic": True,
    "force_col_wise": True,
    "verbosity": -1,
}
# Finer bins would let a tree tell a value's folds apart by their means, and from those infer each fold's own labels.
_BINS_OF_STATISTICS = 31
_MOST_ROUNDS = 3000
_MOST_LEAVES = 80_000
_LEAST_ROUNDS_AT_ANY_SIZE = 100
# Training stops after this many rounds without gain, at a learning rate of 1.
_PATIENCE = 2.5
_BYTES_PER_LEAF = 75
_SECONDS_PER_TREE = 6e-8
# The share of a fold's time that is kept for writing its trees and scoring the held-out rows.
_SHARE_AFTER_GROWING = 0.2
# Predicting needs none of these lines, which are over half of a model's text.
_UNUSED_LINES = re.compile(r"^(split_gain|leaf_(weight|count)|internal_\w+|tree_sizes)=.*\n", re.MULTILINE)


class Trees(Bag):
    name = "trees"

    @classmethod
    def fit_fold(cls, fold: Fold, params: Params, limits: Limits) -> FoldModel:
        label = fold.learnt.label
        targets = targets_of(label, params)
        share = limits.share(1 / len(targets))
        held_out = fold.held_out
        texts = []
        raw_outputs = []
        trees = 0
        for target in targets:
            booster, rounds = _grow(fold, _parameters(fold, params, share) | target.parameters, target, share)
            raw = booster.predict(held_out.values, num_iteration=rounds, raw_score=True, num_threads=share.threads)
            shift = target.offset
            if target.quantile:
                shift += target.correction(target.values(held_out.labels) - raw, held_out.weights)
            boosting.shift(booster, shift)
            texts.append(_UNUSED_LINES.sub("", booster.model_to_string(rounds)))
            raw_outputs.append(np.reshape(raw, (len(held_out), -1)) + shift)
            trees += rounds * booster.num_model_per_iteration()

        link = Link.of(targets[0].parameters["objective"], label)
        total = link.total(np.hstack(raw_outputs))
        leaves = sum(map(boosting.count_leaves, texts))
        return FoldModel(
            parts=[text.encode() for text in texts],
            held_out_scores=link.scores(fold.text_start.added_to(total, held_out.values)),
            cost=Cost(leaves, leaves * _BYTES_PER_LEAF, trees * _SECONDS_PER_TREE),
            rows=len(fold.learnt),
        )

    def __init__(self, parts: Sequence[bytes], label: Label) -> None:
        texts = [part.decode() for part in parts]
        boosters = len(targets_of(label))
        self._texts_by_fold = [texts[start : start + boosters] for start in range(0, len(texts), boosters)]
        forests = [Forest.parse(of_fold, label) for of_fold in self._texts_by_fold]
        self._forest = Forest.weighted_sum(forests, [1 / len(forests)] * len(forests))
        self.link = self._forest.link

    def total(self, values: Array) -> Array:
        """By LightGBM itself, so that the exports are checked against something other than their own forest."""
        raw = np.mean([boosting.raw_outputs(boosters, values) for boosters in self._boosters_by_fold], axis=0)
        return self.link.total(raw)

    def total_in_onnx(self, builder: Any, values: str) -> str:
        from shardline.models.gbdt import forest_onnx

        return forest_onnx.sum_of_trees(builder, self._forest, values)

    def total_in_tensorflow(self, values: Any) -> Any:
        from shardline.models.gbdt import forest_tensorflow

        return forest_tensorflow.sum_of_trees(self._forest, values)

    @cached_property
    def _boosters_by_fold(self) -> list[list[lightgbm.Booster]]:
        return [[lightgbm.Booster(model_str=text) for text in texts] for texts in self._texts_by_fold]


def _parameters(fold: Fold, params: Params, limits: Limits) -> dict[str, Any]:
    statistics = fold.learnt.values.shape[1] - fold.first_statistic
    parameters = _FIXED | params | {"seed": limits.seed, "num_threads": limits.threads}
    parameters["max_bin_by_feature"] = [params["max_bin"]] * fold.first_statistic + [_BINS_OF_STATISTICS] * statistics
    parameters["lambda_l2"] += fold.text_start.default_parameters.get("lambda_l2", 0)
    parameters["min_data_in_leaf"] = defaults.rows_per_leaf(len(fold.learnt), params["min_data_in_leaf"])
    return parameters


def _grow(fold: Fold, parameters: dict[str, Any], target: Target, limits: Limits) -> tuple[lightgbm.Booster, int]:
    """A booster, and the number of its rounds with which the held-out loss is lowest."""
    stop_at = time.monotonic() + limits.seconds * (1 - _SHARE_AFTER_GROWING)
    # LightGBM overfits a large category, which is left to its statistics. Its ids still rank it by frequency.
    small_categories = [place for place, ids in fold.categories.items() if ids <= MANY_IDS]

    def dataset(table: Table, **options: Any) -> lightgbm.Dataset:
        start = fold.text_start.init_score(table.values)
        return boosting.dataset(table, target, init_score=start, params=parameters, **options)

    learnt = dataset(fold.learnt, categorical_feature=small_categories)
    booster = lightgbm.Booster(parameters, learnt)
    booster.add_valid(dataset(fold.held_out, reference=learnt), "held out")

    patience = _PATIENCE / parameters["learning_rate"]
    best_loss = math.inf
    best_rounds = 1
    for rounds in range(1, _most_rounds(booster, parameters, limits) + 1):
        booster.update()
        _, _, value, is_higher_better, *_ = booster.eval_valid()[0]
        loss = -value if is_higher_better else value
        if loss < best_loss:
            best_loss = loss
            best_rounds = rounds
        if rounds - best_rounds >= patience or time.monotonic() >= stop_at or limits.cancelled.is_set():
            break
    return booster, best_rounds


def _most_rounds(booster: lightgbm.Booster, parameters: dict[str, Any], limits: Limits) -> int:
    trees_per_round = booster.num_model_per_iteration()
    by_size = max(_LEAST_ROUNDS_AT_ANY_SIZE, _MOST_LEAVES / parameters["num_leaves"] / trees_per_round)
    by_latency = limits.latency / _SECONDS_PER_TREE / trees_per_round
    return max(1, int(min(_MOST_ROUNDS, by_size, by_latency)))
