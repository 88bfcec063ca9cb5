"""A model's metrics on a scored split, beside the baseline's."""

import numpy as np

from shardline.evaluation.criteria import Criteria
from shardline.evaluation.results import Evaluation
from shardline.evaluation.scoring import ScoredSplit
from shardline.export.model import Model


def measured(model: Model, split: str, criteria: Criteria, scored: ScoredSplit) -> Evaluation:
    evaluation = Evaluation(
        task=model.description.task,
        split=split,
        rows=len(scored.truth),
        format=model.format,
        metric=criteria.name,
        metrics=criteria.measure(scored.truth, scored.predicted),
        baseline=criteria.measure_baseline(scored.truth),
    )
    if scored.truth.groups is not None:
        evaluation = evaluation.adding(groups=len(np.unique(scored.truth.groups)))
    return evaluation.adding(
        parameter=criteria.parameter, weight=criteria.weight, threshold=model.description.label.threshold
    )
