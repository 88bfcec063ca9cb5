"""Weights for the trials, by greedy selection with replacement (Caruana and others, 2004).

Each step adds the trial that most lowers the out-of-fold loss of the mean of those added so far.
"""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

import numpy as np

from shardline.tensors.backends.arrow import Array

_STEPS = 24
# Each member makes the exports larger and slower, so it must lower the loss by this share.
_LEAST_GAIN = 3e-4


@dataclass(frozen=True)
class Blend:
    weights: dict[int, float]
    """By trial. They add up to 1."""
    loss: float


def select(
    scores: Mapping[int, Array],
    loss: Callable[[Array], float],
    is_allowed: Callable[[Collection[int]], bool] = lambda _: True,
) -> Blend:
    """The best blend along the way, of trials that are allowed together. At least one must be allowed alone."""
    picks: Counter[int] = Counter()
    total: Array = np.zeros(1)
    along_the_way = []
    for step in range(1, _STEPS + 1):
        blends = {}
        for trial, its_scores in scores.items():
            counts = picks + Counter([trial])
            if is_allowed(counts):
                weights = {member: count / step for member, count in counts.items()}
                blends[trial] = Blend(weights, loss((total + its_scores) / step))
        pick, best = min(blends.items(), key=lambda item: _cost(item[1]))
        picks[pick] += 1
        total = total + scores[pick]
        along_the_way.append(best)
    return min(along_the_way, key=_cost)


def _cost(blend: Blend) -> float:
    return blend.loss * (1 + _LEAST_GAIN * len(blend.weights))
