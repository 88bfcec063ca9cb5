"""Weights for the trials, by greedy selection with replacement (Caruana and others, 2004).

Each step adds the trial that most lowers the out-of-fold loss of the mean of those added so far.
"""

import math
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

import numpy as np

from shardline.tensors.backends.arrow import Array

_STEPS = 24


@dataclass(frozen=True)
class Blend:
    weights: dict[int, float]
    """By trial. They add up to 1."""
    loss: float


def select(
    scores: Mapping[int, Array],
    loss: Callable[[Array], float],
    penalty: Callable[[Collection[int]], float] = lambda _: 0,
) -> Blend:
    """The blend along the way whose loss is lowest, once it is raised by its members' penalty.

    A penalty is a share of the loss. It is infinite for trials that may not stand together, and must be finite for at
    least one trial alone.
    """

    def penalised(blend: Blend) -> float:
        return blend.loss * (1 + penalty(blend.weights))

    picks: Counter[int] = Counter()
    total: Array = np.zeros(1)
    along_the_way = []
    for step in range(1, _STEPS + 1):
        blends = {}
        for trial, its_scores in scores.items():
            counts = picks + Counter([trial])
            if math.isfinite(penalty(counts)):
                weights = {member: count / step for member, count in counts.items()}
                blends[trial] = Blend(weights, loss((total + its_scores) / step))
        pick, best = min(blends.items(), key=lambda item: penalised(item[1]))
        picks[pick] += 1
        total = total + scores[pick]
        along_the_way.append(best)
    return min(along_the_way, key=penalised)
