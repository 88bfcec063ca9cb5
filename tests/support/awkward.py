"""Number and time columns that a plain z-score in float32 would flatten."""

import numpy as np
import pyarrow as pa


def awkward_columns(rows):
    """By name, the column and the signal that it holds."""
    random = np.random.default_rng(0)
    normal = random.normal(size=rows)
    uniform = random.random(rows)
    waves = 1.5 * np.sin(20 * uniform)

    def with_placeholder(values, placeholder, share=0.0):
        replaced = random.random(rows) < share
        replaced[1] = True
        return np.where(replaced, placeholder, values)

    kinds = np.digitize(uniform, [0.15, 0.3, 0.45])
    seconds = with_placeholder(1.7e9 + 1800 * uniform, 253_402_300_799, 0.02).astype(int)
    return {
        "one placeholder": (with_placeholder(normal, 9999999999), normal),
        "placeholders at both ends": (with_placeholder(with_placeholder(normal, 1e299, 0.01), -1e30, 0.05), normal),
        "milliseconds and zeros": (with_placeholder(1.7e12 + 100 * normal, 0, 0.01), normal),
        "large integers": (2**31 + (10 * normal).astype(int), normal),
        "two clusters": (normal + 1e9 * (uniform < 0.5), normal),
        "twenty clusters": (normal + 1e9 * (uniform * 20 // 1), normal),
        "tiny": (1e-60 * normal, normal),
        "heavy tail": (np.exp(12 * normal), normal),
        "infinities": (np.choose(kinds, [np.inf, -np.inf, np.nan, normal]), np.choose(kinds, [2, -2, 0, normal])),
        "missing": (np.where(uniform < 0.3, np.nan, normal), np.where(uniform < 0.3, 1.5, normal)),
        "half an hour": (pa.array(seconds, pa.timestamp("s")), waves),
    }
