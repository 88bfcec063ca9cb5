"""The labels of the validation split, to set beside `Predictor.validation_scores`, and the metrics of the two."""

from shardline.models.offers import Predictor
from shardline.shards.loading import Shards
from shardline.store.details import Metrics
from shardline.tasks.base import task_of
from shardline.tasks.truth import Truth
from shardline.tensors.backends.arrow import Array

_ROWS_AT_ONCE = 4096
# The metrics need all scores in memory at once, which a network's training never does.
_MOST_SCORES = 20_000_000


def validation_truth(shards: Shards) -> Truth:
    """In the shards' order, with the rows' own weights and not those of their classes. The split must have rows."""
    schema = shards.schema
    parts = []
    for rows in shards.batches("validation", _ROWS_AT_ONCE):
        weights = rows[schema.weight].astype(float) if schema.weight else None
        groups = rows[schema.group] if schema.group else None
        parts.append(Truth(rows[schema.label.column].astype(float), weights, groups))
    return Truth.concatenate(parts)


def can_measure(shards: Shards) -> bool:
    """Whether the validation split has rows, and few enough for their scores to be held."""
    scores_per_row = task_of(shards.schema.label).logit_count
    return 0 < shards.rows["validation"] * scores_per_row <= _MOST_SCORES


def validation_metrics(predictor: Predictor, shards: Shards) -> Metrics:
    """The task's metrics, of the model as it was trained. None at all for a split that is empty, or too large."""
    if not can_measure(shards):
        return {}
    return metrics_of_scores(predictor.validation_scores(shards), shards)


def metrics_of_scores(validation_scores: Array, shards: Shards) -> Metrics:
    task = task_of(shards.schema.label)
    truth = validation_truth(shards)
    predicted = task.to_predictions(validation_scores)
    return {name: metric(truth, predicted) for name, metric in task.metrics.items()}
