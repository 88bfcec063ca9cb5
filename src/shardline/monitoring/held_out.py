"""`predictions.json`: what evaluate keeps of a model's predictions on its held-out rows, for monitor."""

import math
import statistics
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from shardline.compute import arrays
from shardline.evaluation.criteria import Criteria
from shardline.evaluation.scoring import Sample
from shardline.monitoring.predictions import by_name, column_of
from shardline.tensors.backends.arrow import Array
from shardline.validation.periods import FEWEST_PERIODS, Periods
from shardline.validation.profile import Column

_MOST_PROFILED = 10
_FEWEST_ROWS_OF_PERIOD = 100
_DEVIATIONS = 3
# Held-out rows span few weeks, so one odd week among them would else excuse the loss of all skill.
_MOST_LOST_IN_A_WEEK = 0.5


class SkillSwing(BaseModel):
    """How the model's skill within one period differs from that on as many random rows."""

    shortfall: float
    """On average. A model that tells a bad day from a good one gets no credit for that within a day."""
    deviation: float


class HeldOut(BaseModel):
    format_version: int = 1
    columns: dict[str, Column]
    """Of many classes, those that are predicted most. Empty if no row was held out."""
    skill_swings: dict[int, SkillSwing] = {}
    """By the periods' length in days."""

    @classmethod
    def of(cls, sample: Sample, criteria: Criteria, clock: str | None) -> "HeldOut":
        if not len(sample.truth):
            return cls(columns={})
        periods = Periods(arrays.whole(sample.table[clock]) if clock else None)
        predictions = by_name(sample.predicted, criteria.task)
        largest_first = sorted(predictions, key=lambda name: -predictions[name].sum())
        columns = {}
        for name in largest_first[:_MOST_PROFILED]:
            columns[name] = column_of(predictions[name])
            columns[name].swings = periods.swings(pa.array(predictions[name]))
        swings = {length: _skill_swing(sample, criteria, of_row) for length, of_row in periods.of_rows.items()}
        return cls(columns=columns, skill_swings={length: swing for length, swing in swings.items() if swing})

    def harmless_fall(self, periods: Mapping[int, float], skill: float) -> float:
        """How much of the model's `skill` a batch may lose by filling only these periods."""
        falls = [0.0]
        for length, swing in self.skill_swings.items():
            count = periods.get(length, 1)
            fall = swing.shortfall / count + _DEVIATIONS * swing.deviation / math.sqrt(count)
            falls.append(fall if length == 1 else min(fall, _MOST_LOST_IN_A_WEEK * skill))
        return max(falls)


def _skill_swing(sample: Sample, criteria: Criteria, period_of_row: Array) -> SkillSwing | None:
    """The periods are compared with as many sets of random rows, so that their small size is not taken for a swing."""
    unit_of_row, units = sample.truth.units()
    period_of_unit = np.empty(units)
    period_of_unit[unit_of_row] = period_of_row
    shuffled = np.random.default_rng(0).permutation(period_of_unit)
    skills = _skills(sample, criteria, period_of_unit[unit_of_row])
    by_chance = _skills(sample, criteria, shuffled[unit_of_row])
    if min(len(skills), len(by_chance)) < FEWEST_PERIODS:
        return None
    shortfall = max(0, statistics.mean(by_chance) - statistics.mean(skills))
    variance = max(0, statistics.variance(skills) - statistics.variance(by_chance))
    return SkillSwing(shortfall=shortfall, deviation=math.sqrt(variance))


def _skills(sample: Sample, criteria: Criteria, period_of_row: Array) -> list[float]:
    """Of each period that has enough rows."""
    metric = criteria.metric
    periods, sizes = np.unique(period_of_row[np.isfinite(period_of_row)], return_counts=True)
    skills = []
    for period in periods[sizes >= _FEWEST_ROWS_OF_PERIOD]:
        rows = period_of_row == period
        truth = sample.truth[rows]
        value = metric(truth, sample.predicted[rows])
        baseline = metric.at(None)(truth, criteria.baseline(criteria.name, len(truth)))
        if value is not None and baseline is not None:
            skills.append(metric.skill(value, baseline))
    return skills
