"""The table of ops. Their settings, and the words that users read about them, are in `spec.ops`."""

from typing import Any

from shardline.ops import arithmetic, bucketize, categories, missing, scaling, spread, target, time
from shardline.ops.base import Op

OPS: dict[str, type[Op[Any]]] = {
    "impute": missing.Impute,
    "missing": missing.Missing,
    "log1p": arithmetic.Log1p,
    "clip": arithmetic.Clip,
    "ratio": arithmetic.Ratio,
    "difference": arithmetic.Difference,
    "zscore": scaling.ZScore,
    "minmax": scaling.MinMax,
    "robust": scaling.Robust,
    "quantile": scaling.Quantile,
    "spread": spread.Spread,
    "bucketize": bucketize.Bucketize,
    "vocabulary": categories.Vocabulary,
    "one_hot": categories.OneHot,
    "hash": categories.Hash,
    "cross": categories.Cross,
    "frequency": categories.Frequency,
    "target": target.Target,
    "calendar": time.Calendar,
    "cyclical": time.Cyclical,
}
