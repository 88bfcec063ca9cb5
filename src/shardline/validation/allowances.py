"""What chance may do to a batch, beyond what it does to a random sample of the training rows."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from shardline.validation.drift import Drift
from shardline.validation.profile import Column, Swing

# With the largest swing, this is the Kolmogorov-Smirnov limit for as many rows as there are periods.
_SWINGS = 3.9
# The rows of a group may all be alike in any column, which is the largest swing that a share can have.
_SWING_OF_GROUPS = Swing(values=0.5, missing=0.5)
_CHANCE_OF_ONE_LIMIT = 0.001
_SLIGHT = 0.1


@dataclass(frozen=True)
class Allowance:
    """For one column. The default allows nothing."""

    caution: float = 1
    """Multiplies the noise of independent rows."""
    values: float = 0
    """The drift that comes of the rows being of few periods or groups."""
    missing: float = 0
    """The rise in the share of missing values that does."""

    @classmethod
    def of(cls, trained: Column, periods: Mapping[int, float], groups: int | None, comparisons: int) -> "Allowance":
        """For a batch that fills these `periods` and has so many `groups`, as one of so many `comparisons`."""
        units = [(swing, periods.get(length, 1)) for length, swing in trained.swings.items()]
        if groups:
            units.append((_SWING_OF_GROUPS, groups))
        # Bonferroni's correction of the Kolmogorov-Smirnov limit, so that a wide table raises no more false alarms.
        caution = math.sqrt(math.log(2 * comparisons / _CHANCE_OF_ONE_LIMIT) / math.log(2 / _CHANCE_OF_ONE_LIMIT))
        return cls(
            caution=caution,
            values=max((_SWINGS * swing.values / math.sqrt(count) for swing, count in units), default=0),
            missing=max((_SWINGS * swing.missing / math.sqrt(count) for swing, count in units), default=0),
        )

    @property
    def is_slight(self) -> bool:
        """Whether changes that are too small to count as drift still mean something."""
        return self.values < _SLIGHT

    def on_values(self, moved: Drift) -> Drift:
        return Drift(moved.distance, math.hypot(self.caution * moved.noise, self.values))

    def on_missing(self, rise: Drift) -> Drift:
        return Drift(rise.distance, math.hypot(self.caution * rise.noise, self.missing))
