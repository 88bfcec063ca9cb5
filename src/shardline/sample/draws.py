"""Random columns that the sample tables share."""

import numpy as np


def ids(prefix: str, count: int) -> np.ndarray:
    """Texts like `C0001`, numbered from 1."""
    digits = len(str(count))
    return np.array([f"{prefix}{number:0{digits}}" for number in range(1, count + 1)])


def happens(random: np.random.Generator, log_odds: np.ndarray) -> np.ndarray:
    """For each row, whether an event with those odds takes place."""
    return random.logistic(size=len(log_odds)) < log_odds


def yes_or_no(flags: np.ndarray) -> np.ndarray:
    return np.where(flags, "yes", "no")
