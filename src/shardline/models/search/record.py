"""The file of a train artifact that lists the trials of its search."""

from collections.abc import Mapping, Sequence

from shardline import errors
from shardline.models.search.trials import Trial
from shardline.store import files
from shardline.store.file_names import TRIALS
from shardline.store.trial_table import TrialRow, TrialTable


def trials_file(trials: Sequence[Trial], weights: Mapping[int, float]) -> dict[str, bytes]:
    """What a family adds to `Fit.files`. `weights` gives the share in the model of each trial that has one."""
    table = TrialTable(trials=[_row(trial, weights.get(trial.number, 0)) for trial in trials])
    return {TRIALS: files.to_json(table.model_dump(mode="json"))}


def _row(trial: Trial, weight: float) -> TrialRow:
    return TrialRow(
        number=trial.number,
        settings=trial.params,
        loss=trial.loss if trial.succeeded else None,
        seconds=round(trial.seconds, 2),
        ended=round(trial.ended, 2),
        cut_short=trial.cut_short,
        abandoned=trial.abandoned,
        worker=trial.worker,
        weight=weight,
        failure=str(errors.from_data(trial.error)).partition("\n")[0] if trial.error else None,
    )
