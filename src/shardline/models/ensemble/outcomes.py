"""What an ensemble's trial leaves in the search's store, and reading that back."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np

from shardline.models.ensemble.columns import Selection
from shardline.models.ensemble.composition import BlendMember
from shardline.models.ensemble.learners.base import Cost, FoldModel
from shardline.models.ensemble.rows import Rows
from shardline.models.search.objective import Result
from shardline.models.search.trials import Trial
from shardline.tensors.backends.arrow import Array
from shardline.training.npz import pack, unpack

_SCORES = "held_out_scores.npz"


def result_of(number: int, learner: str, columns: Selection, models: Sequence[FoldModel], rows: Rows) -> Result:
    """That of a trial that has a model for each fold."""
    scores = np.empty((len(rows.table), models[0].held_out_scores.shape[1]), np.float32)
    files: dict[str, bytes] = {}
    for fold, model in enumerate(models):
        scores[rows.folds == fold] = model.held_out_scores
        files |= {f"fold-{fold}-{place}": part for place, part in enumerate(model.parts)}
    share = sum(model.rows for model in models) / (len(rows.table) * (len(models) - 1))
    member = BlendMember(trial=number, learner=learner, columns=columns, files=tuple(files), share_of_rows=share)
    cost = Cost.total([model.cost for model in models])
    details = {"member": member.model_dump(mode="json"), "cost": asdict(cost)}
    return Result(rows.table.loss(scores), files | {_SCORES: pack({"scores": scores})}, details)


def is_whole(trial: Trial) -> bool:
    """Whether it has a model for each fold."""
    return trial.succeeded and not trial.abandoned


def member_of(trial: Trial) -> BlendMember:
    return BlendMember.model_validate(trial.details["member"])


def cost_of(trial: Trial) -> Cost:
    return Cost(**trial.details["cost"])


def held_out_scores(trial: Trial) -> Array:
    """Each row's, from the model of the fold that held it out."""
    return unpack(trial.read(_SCORES))["scores"]
