"""The labels of the validation split, to set beside `Predictor.validation_scores`."""

from shardline.shards.loading import Shards
from shardline.tasks.truth import Truth

_ROWS_AT_ONCE = 4096


def validation_truth(shards: Shards) -> Truth:
    """In the shards' order, with the rows' own weights and not those of their classes. The split must have rows."""
    schema = shards.schema
    parts = []
    for rows in shards.batches("validation", _ROWS_AT_ONCE):
        weights = rows[schema.weight].astype(float) if schema.weight else None
        groups = rows[schema.group] if schema.group else None
        parts.append(Truth(rows[schema.label.column].astype(float), weights, groups))
    return Truth.concatenate(parts)
