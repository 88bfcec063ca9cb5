"""Running a search: its clock, its workers and its outcome."""

import time
from collections.abc import Sequence

from shardline import errors, progress
from shardline.compute.machine import cores
from shardline.errors import SettingError, ShardlineError
from shardline.models.search import worker
from shardline.models.search.objective import Objective
from shardline.models.search.trials import Trial, TrialStore
from shardline.training.assignment import Assignment
from shardline.training.launchers import launch
from shardline.wording import counted, duration


def start_clock(assignment: Assignment, started: float) -> Assignment:
    """The assignment with its `started` and `deadline`, for a step that began at `started`.

    The time that earlier attempts spent counts, up to their last trial.
    """
    earlier = TrialStore(assignment.folder).ended()
    spent = max((trial.ended for trial in earlier), default=0)
    budget = assignment.settings.search_budget
    if earlier:
        notice = f"resuming the search after {counted(len(earlier), 'trial')}"
        if budget:
            notice += f", with {duration(max(0, budget - spent))} of the budget left"
        progress.watcher().notice(notice)
    deadline = started - spent + budget if budget else None
    return assignment.model_copy(update={"started": started - spent, "deadline": deadline})


def search(objective: Objective) -> list[Trial]:
    """Run trials until the budget or their number is spent. Returns those that succeeded or failed, by number.

    At least one gives a model. A lone local worker is this process, and uses `objective` itself.
    """
    if objective.assignment.started is None:
        objective.assignment = start_clock(objective.assignment, time.time())
    settings = objective.assignment.settings
    if settings.workers == 1 and settings.launcher == "local":
        worker.Searcher(objective, rank=0, threads=cores()).run()
    else:
        launch(for_workers(objective))

    store = TrialStore(objective.assignment.folder)
    trials = [trial for trial in store.ended() if trial.state != "skipped"]
    if not any(map(objective.gives_model, trials)):
        store.clear()  # The cause may be mended without a change to the settings, as by installing something.
        raise _first_cause([trial for trial in trials if trial.error])
    return trials


def for_workers(objective: Objective) -> Assignment:
    """The objective's assignment, with all that a launcher needs."""
    for_launcher = {
        "work": f"{worker.__name__}:{worker.work.__name__}",
        "independent": True,
        "trainer": f"{type(objective).__module__}:{type(objective).__qualname__}",
    }
    return objective.assignment.model_copy(update=for_launcher)


def _first_cause(failures: Sequence[Trial]) -> ShardlineError:
    if not failures:
        return SettingError(("train", "budget"), "is too short for any trial; raise it")
    assert failures[0].error
    if len(failures) > 1:
        progress.watcher().notice(f"all {len(failures)} trials failed; the first one's cause follows")
    return errors.from_data(failures[0].error)
