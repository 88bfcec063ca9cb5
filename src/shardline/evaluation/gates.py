"""Whether a model is good enough to serve."""

from collections.abc import Iterator, Mapping

from shardline.evaluation.metrics import METRICS
from shardline.evaluation.uncertainty import estimate
from shardline.features.backends.arrow import Array
from shardline.spec.gates import MODEL, GateSettings
from shardline.store.verdict import Check
from shardline.wording import figure

# A model that has learnt nothing passes one night in 200.
_SURELY_BETTER = 0.995
_SURELY_WORSE = 0.95


def thresholds(gates: GateSettings, measured: Mapping[str, float | None]) -> Iterator[Check]:
    for name, limit in gates.thresholds.items():
        value, sign = measured[name], METRICS[name].sign
        text = f"{name} is {figure(value)}, and must be at {'least' if sign > 0 else 'most'} {limit:g}"
        yield Check.of(value is not None and sign * (value - limit) >= 0, None, text)


def beats_baseline(name: str, truth: Array, predicted: Array, baseline: Array) -> Check:
    gain = estimate(METRICS[name], truth, predicted, baseline)
    if gain is None:
        return Check.of(False, None, f"{len(truth):,} rows of these classes are too few to compare {name} on")
    passed = gain.value > gain.margin(_SURELY_BETTER)
    own, other = (figure(METRICS[name](truth, one)) for one in (predicted, baseline))
    verb = "beats" if passed else f"is, on {len(truth):,} rows, not clearly better than"
    return Check.of(passed, None, f"{name} {own} {verb} a constant's {other}")


def matches_published(name: str, tolerance: float, truth: Array, predicted: Array, rival: Array, number: int) -> Check:
    metric = METRICS[name]
    gain, own, other = estimate(metric, truth, predicted, rival), metric(truth, predicted), metric(truth, rival)
    if gain is None or other is None:
        return Check.of(False, MODEL, f"only {len(truth):,} test rows are new to version {number}, too few to compare")
    passed = gain.value + gain.margin(_SURELY_WORSE) >= -tolerance * abs(other)
    verb = (
        "is worse than" if not passed else "is not clearly worse than" if gain.value < 0 else "is at least as good as"
    )
    return Check.of(passed, MODEL, f"{name} {figure(own)} {verb} version {number}'s {figure(other)} on the same rows")
