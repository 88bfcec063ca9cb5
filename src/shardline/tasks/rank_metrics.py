"""The metrics of a ranking. Each is a mean over the groups.

Rows with equal scores count as the mean over all their orders, by the formulas of McSherry and Najork. scikit-learn
does that for NDCG too, but takes only groups of one size, one at a time, and has no reciprocal rank.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from shardline.lazy import np
from shardline.tasks.metrics import Metric
from shardline.tasks.truth import Truth, takes_truth

if TYPE_CHECKING:
    from shardline.tensors.backends.arrow import Array


def is_rankable(truth: Truth) -> Array:
    """Which rows are in a group that has a relevant row and at least one more. No order of any other is better."""
    assert truth.groups is not None
    _, group_of_row, sizes = np.unique(truth.groups, return_inverse=True, return_counts=True)
    has_relevant = np.bincount(group_of_row, truth.labels > 0) > 0
    rankable: Array = (has_relevant & (sizes > 1))[group_of_row]
    return rankable


class RankedGroups:
    """The rows of the rankable groups, group by group, with the highest score first.

    Its measures give a number for each group. The groups' order follows from `truth` alone.
    """

    def __init__(self, truth: Truth, scores: Array) -> None:
        kept = np.flatnonzero(is_rankable(truth))
        assert truth.groups is not None
        order = kept[np.lexsort((-scores[kept], truth.groups[kept]))]
        starts_group = _differs_from_last(truth.groups[order])
        starts_tie = starts_group | _differs_from_last(scores[order])

        # These have an entry for each row. A tie is a run of rows with one score, and may be of one row.
        self._relevance = truth.labels[order].astype(float)
        self._group = np.cumsum(starts_group) - 1
        self._tie = np.cumsum(starts_tie) - 1
        self._rank = np.arange(len(order)) - np.flatnonzero(starts_group)[self._group] + 1
        self._place_in_tie = np.arange(len(order)) - np.flatnonzero(starts_tie)[self._tie]
        self._tie_size = np.bincount(self._tie)[self._tie]
        self._ideal_relevance = self._relevance[np.lexsort((-self._relevance, self._group))]

        self.weights = None if truth.weights is None else truth.weights[order][starts_group]
        """Each group's, which all its rows have."""
        self.largest = int(self._rank.max(initial=0))
        """The rows of the largest group."""

    def mean(self, of_groups: Array) -> float:
        return float(np.average(of_groups, weights=self.weights))

    def ndcg(self, cutoff: int) -> Array:
        """The sum of (2 ** relevance - 1) / log2(1 + rank) up to the cut-off, over that of the best order."""
        discounts = (self._rank <= cutoff) / np.log2(1 + self._rank)
        mean_gains = self._sum_in_tie(2**self._relevance - 1) / self._tie_size
        achieved = np.bincount(self._group, mean_gains * discounts)
        ideal = np.bincount(self._group, (2**self._ideal_relevance - 1) * discounts)
        return achieved / ideal

    def reciprocal_rank(self) -> Array:
        """1 over the rank of the first relevant row."""
        from scipy.stats import hypergeom

        relevant, relevant_above = self._relevant_in_and_above_tie()
        rows = np.flatnonzero((relevant > 0) & (relevant_above == 0))
        size = self._tie_size[rows]
        place = self._place_in_tie[rows]
        none_before = hypergeom.pmf(0, size, relevant[rows], place)
        is_first = none_before * relevant[rows] / (size - place)
        return np.bincount(self._group[rows], is_first / self._rank[rows])

    def average_precision(self) -> Array:
        """The mean, over the relevant rows, of the share of relevant rows down to each."""
        relevant, relevant_above = self._relevant_in_and_above_tie()
        is_relevant = relevant / self._tie_size
        others_before = self._place_in_tie * (relevant - 1) / np.maximum(1, self._tie_size - 1)
        precision_if_relevant = (relevant_above + others_before + 1) / self._rank
        return np.bincount(self._group, is_relevant * precision_if_relevant) / np.bincount(self._group, is_relevant)

    def _sum_in_tie(self, values: Array) -> Array:
        sums: Array = np.bincount(self._tie, values)[self._tie]
        return sums

    def _relevant_in_and_above_tie(self) -> tuple[Array, Array]:
        """For each row, how many relevant rows its tie has, and how many of its group have a higher score."""
        is_relevant = self._relevance > 0
        before_row: Array = np.cumsum(is_relevant) - is_relevant
        rows = np.arange(len(is_relevant))
        above = before_row[rows - self._place_in_tie] - before_row[rows - (self._rank - 1)]
        return self._sum_in_tie(is_relevant), above


def _differs_from_last(values: Array) -> Array:
    differs = np.ones(len(values), bool)
    differs[1:] = values[1:] != values[:-1]
    return differs


@takes_truth
def _mean_of(measure: Callable[[RankedGroups], Array], truth: Truth, scores: Array) -> float | None:
    ranked = RankedGroups(truth, scores)
    if not ranked.largest or np.isnan(scores).any():
        return None
    return ranked.mean(measure(ranked))


def at_cutoff(cutoff: int) -> dict[str, Metric]:
    """The metrics by name. Only NDCG has a cut-off; for the others, any relevance above 0 is relevant."""
    return {
        "ndcg": Metric(partial(_mean_of, partial(RankedGroups.ndcg, cutoff=cutoff))),
        "mrr": Metric(partial(_mean_of, RankedGroups.reciprocal_rank)),
        "map": Metric(partial(_mean_of, RankedGroups.average_precision)),
    }
