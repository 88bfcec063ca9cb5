"""What the train step says of a search."""

from dataclasses import replace

from shardline.models.fit import Fit
from shardline.spec.train import KEYS_OUTSIDE_CACHE_KEY, TrainSettings
from shardline.steps.job import Outcome
from shardline.steps.yaml_line import on_one_line
from shardline.store.file_names import TRIALS
from shardline.store.trial_table import TrialTable
from shardline.wording import counted, duration

_ALLOWED_OVERRUN = 1.2


def added(outcome: Outcome, fit: Fit, settings: TrainSettings, seconds: float) -> Outcome:
    """The outcome with what there is to say of the fit's trials, if it has any.

    `settings` are those of the pipeline file, and `seconds` is how long this attempt has taken.
    """
    if TRIALS not in fit.files:
        return outcome
    table = TrialTable.model_validate_json(fit.read(TRIALS))
    summary = outcome.summary
    if settings.search:
        summary += f", best of {counted(len(table.trials), 'trial')}"
    notices = outcome.notices + _notices(table, settings, fit.recipe.settings)
    warnings = outcome.warnings + _warnings(table, settings, seconds)
    return replace(outcome, summary=summary, notices=notices, warnings=warnings)


def _notices(table: TrialTable, settings: TrainSettings, kept: TrainSettings) -> list[str]:
    texts = [_winner(table, kept)] if settings.search else []
    if table.failed and not _mostly_failed(table):
        texts.append(_failures(table))
    return texts


def _warnings(table: TrialTable, settings: TrainSettings, seconds: float) -> list[str]:
    texts = [_failures(table)] if _mostly_failed(table) else []
    budget = settings.search_budget
    if budget and seconds > _ALLOWED_OVERRUN * budget:
        overrun = f"training took {duration(seconds)}, and `train.budget` is {duration(budget)}"
        texts.append(f"{overrun}; a first model is always finished, so this data needs a larger budget")
    elif settings.search and table.kept[0].cut_short:
        texts.append("the budget ended during the best trial, whose settings may do better still; raise `train.budget`")
    return texts


def _winner(table: TrialTable, kept: TrainSettings) -> str:
    (winner,) = table.kept
    first = table.trials[0]
    if winner.number == 0:
        return "no trial beat the settings as they are written"
    comparison = f"trial {winner.number} was best, with a loss of {winner.loss:.4f}"
    if first.number == 0 and first.loss is not None:
        comparison += f" against {first.loss:.4f} as written"
    section = kept.model_dump(mode="json", exclude_defaults=True, exclude=KEYS_OUTSIDE_CACHE_KEY)
    pasted = on_one_line({"model": kept.model} | section)
    return f"{comparison}. To train it again without a search, write train: {pasted}"


def _mostly_failed(table: TrialTable) -> bool:
    return 2 * len(table.failed) >= len(table.trials)


def _failures(table: TrialTable) -> str:
    first = table.failed[0]
    return f"{len(table.failed)} of {counted(len(table.trials), 'trial')} failed; trial {first.number}: {first.failure}"
