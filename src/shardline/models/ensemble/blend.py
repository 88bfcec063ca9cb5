"""Weights for the trials, by greedy selection with replacement (Caruana and others, 2004).

Each step adds the trial that most lowers the out-of-fold loss of the mean of those added so far.
"""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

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
    scores: Mapping[int, Array], loss: Callable[[Array], float], is_allowed: Callable[[Collection[int]], bool]
) -> Blend | None:
    """The best blend along the way, of trials that are allowed together. None if none is allowed even alone."""
    picks: Counter[int] = Counter()
    total: Array | float = 0
    best = None
    for step in range(1, _STEPS + 1):
        blends = {}
        for trial, its_scores in scores.items():
            counts = picks + Counter([trial])
            if is_allowed(counts):
                weights = {member: count / step for member, count in counts.items()}
                blends[trial] = Blend(weights, loss((total + its_scores) / step))
        if not blends:
            break
        pick = min(blends, key=lambda trial: _cost(blends[trial]))
        picks[pick] += 1
        total = total + scores[pick]
        if best is None or _cost(blends[pick]) < _cost(best):
            best = blends[pick]
    return best


def _cost(blend: Blend) -> float:
    return blend.loss * (1 + _LEAST_GAIN * len(blend.weights))
