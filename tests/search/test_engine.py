"""The search engine, on objectives that train nothing."""

import json
import math
import subprocess
import sys
import time
import uuid
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from support import objectives
from support.objectives import Bowl, assignment, runs

from shardline import ShardlineError, progress
from shardline.errors import SettingError
from shardline.models.search import engine
from shardline.models.search.objective import Result
from shardline.models.search.trials import TrialStore
from shardline.models.search.worker import Searcher
from shardline.store.artifact import digest


@pytest.fixture
def notices():
    watcher = mock.Mock()
    with progress.watched_by(watcher):
        yield lambda: [call.args[0] for call in watcher.notice.call_args_list]


@pytest.fixture
def workers_find_the_objectives(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(objectives.__file__).parents[1]))


def outcomes(trials):
    return [(trial.number, trial.params, trial.loss) for trial in trials]


def test_the_portfolio_comes_first_and_then_the_search_closes_in(tmp_path, capfd):
    trials = engine.search(Bowl(assignment(tmp_path, trials=50)))
    assert [trial.number for trial in trials] == list(range(50))
    assert [trial.params for trial in trials[:2]] == Bowl(None).portfolio()
    # Of values drawn at random, half are further than 5 from the best one.
    assert np.median([abs(trial.params["x"] - 2) for trial in trials[25:]]) < 2.5
    assert trials[7].read("model/x") == repr(trials[7].params["x"]).encode()
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("best", [-7, 7])
def test_the_portfolio_informs_the_first_suggestions(tmp_path, best):
    class Mapped(Bowl):
        def portfolio(self):
            return [{"x": x, "shape": "round"} for x in np.linspace(-10, 10, 41).tolist()]

        def run(self, params, allowance):
            return Result(abs(params["x"] - best))

    losses = []
    for seed in range(4):
        trials = engine.search(Mapped(assignment(tmp_path / str(seed), trials=46, seed=seed)))
        losses += [trial.loss for trial in trials[41:]]
    # Of values drawn at random, half are further than 7 from the best one.
    assert np.median(losses) < 2


def test_the_seed_decides_the_trials(tmp_path):
    def searched(name, seed):
        return outcomes(engine.search(Bowl(assignment(tmp_path / name, trials=10, seed=seed))))

    assert searched("first", 1) == searched("again", 1) != searched("other", 2)


@pytest.mark.parametrize("folder", [None, f"memory://{uuid.uuid4().hex}"], ids=["disk", "memory"])
def test_a_retry_reruns_no_finished_trial_and_ends_as_an_unbroken_search_does(tmp_path, notices, folder):
    with pytest.raises(KeyboardInterrupt):
        engine.search(objectives.Interrupted(assignment(tmp_path, folder, trials=12)))
    resumed = engine.search(Bowl(assignment(tmp_path, folder, trials=12)))
    assert [number for number, _ in runs(tmp_path)] == [*range(9), *range(8, 12)]
    assert notices() == ["resuming the search after 8 trials"]
    assert outcomes(resumed) == outcomes(engine.search(Bowl(assignment(tmp_path / "unbroken", trials=12))))


def test_a_retry_has_only_what_is_left_of_the_budget(tmp_path, notices):
    hour = assignment(tmp_path, budget="1h", trials=3)
    trials = engine.search(Bowl(engine.start_clock(hour, time.time() - 2400)))
    assert trials[-1].ended > 2400
    assert engine.start_clock(hour, started=0).deadline == pytest.approx(3600 - trials[-1].ended)
    assert notices()[0].startswith("resuming the search after 3 trials, with ")


def test_a_budget_that_is_already_spent_still_gives_one_trial(tmp_path):
    late = engine.start_clock(assignment(tmp_path, budget=10), time.time() - 60)
    assert [trial.succeeded for trial in engine.search(Bowl(late))] == [True]


def test_the_reserve_is_kept_back(tmp_path):
    trials = engine.search(objectives.Endless(assignment(tmp_path, budget="1h")))
    assert len(trials) <= 2


def test_skips_are_not_listed_and_a_run_of_them_ends_the_search(tmp_path):
    class Slow(Bowl):
        def run(self, params, allowance):
            result = super().run(params, allowance)
            return result if allowance.is_required else None

    assert len(engine.search(Slow(assignment(tmp_path, budget="1h")))) == 1
    assert len(runs(tmp_path)) == 2 + 8


def test_no_choice_is_tried_twice_and_the_search_ends_when_all_are(tmp_path):
    class Grid(Bowl):
        def portfolio(self):
            return [{"x": 1, "shape": "flat"}]

        def suggest(self, trial, finished):
            return {"x": trial.suggest_int("x", 1, 6), "shape": trial.suggest_categorical("shape", ["flat", "round"])}

    trials = engine.search(Grid(assignment(tmp_path, budget="1h")))
    tried = sorted((trial.params["x"], trial.params["shape"]) for trial in trials)
    assert tried == [(x, shape) for x in range(1, 7) for shape in ("flat", "round")]


def test_a_failed_trial_is_recorded_and_the_search_goes_on(tmp_path):
    class Fragile(Bowl):
        def run(self, params, allowance):
            return Result(math.nan if allowance.number == 0 else 1 / (allowance.number - 1))

    trials = engine.search(Fragile(assignment(tmp_path, trials=9)))
    assert [trial.succeeded for trial in trials] == [False] * 2 + [True] * 7
    assert "the loss became nan" in trials[0].error["args"]
    assert trials[1].error["args"] == ["ZeroDivisionError: division by zero"]


def test_if_all_fail_the_first_cause_is_the_error_and_a_retry_starts_afresh(tmp_path):
    with pytest.raises(SettingError, match=r"train\.options: trial 0 is refused"):
        engine.search(objectives.Refused(assignment(tmp_path, budget="1h", trials=20)))
    assert len(runs(tmp_path)) == 10
    assert all(trial.succeeded for trial in engine.search(Bowl(assignment(tmp_path, budget="1h", trials=20))))


def test_damaged_trials_are_run_again(tmp_path):
    first = engine.search(Bowl(assignment(tmp_path, trials=4)))
    (tmp_path / "checkpoints/search/trials/1.json").write_text("{")
    next(tmp_path.glob("checkpoints/search/files/2-*/model/x")).write_text("other")
    with pytest.raises(ShardlineError, match="is gone or damaged; a rerun repeats that trial"):
        first[2].read("model/x")
    again = engine.search(Bowl(assignment(tmp_path, trials=4)))
    assert [number for number, _ in runs(tmp_path)] == [0, 1, 2, 3, 1, 2]
    assert float(again[2].read("model/x")) == again[2].params["x"]


def test_a_rerun_without_time_left_repeats_the_only_trial_that_gave_a_model(tmp_path):
    class FirstIsBest(Bowl):
        def run(self, params, allowance):
            return super().run(params, allowance) if allowance.is_required else Result(99, abandoned=True)

    first = engine.search(FirstIsBest(assignment(tmp_path, trials=12)))
    next(tmp_path.glob("checkpoints/search/files/0-*/model/x")).unlink()
    with pytest.raises(ShardlineError, match="a rerun repeats that trial"):
        first[0].read("model/x")
    late = engine.start_clock(assignment(tmp_path, budget=1), time.time() - 60)
    again = engine.search(FirstIsBest(late))
    assert [trial.number for trial in again] == list(range(12))
    assert again[0].read("model/x") == b"0.0"


def test_files_that_another_worker_is_still_writing_are_left_to_it(tmp_path):
    timed = engine.start_clock(assignment(tmp_path, trials=3), time.time())
    claim = tmp_path / f"checkpoints/search/claims/{timed.started:.6f}/0.json"
    trial = tmp_path / "checkpoints/search/trials/0.json"
    for path in (claim, trial):
        path.parent.mkdir(parents=True)
        path.touch()
    Searcher(Bowl(timed), rank=1, threads=1).run()
    assert [number for number, _ in runs(tmp_path)] == [1, 2]
    assert trial.exists()


@pytest.mark.usefixtures("workers_find_the_objectives")
def test_workers_share_the_trials_and_one_that_is_killed_costs_only_its_own(tmp_path, notices):
    trials = engine.search(objectives.Killed(assignment(tmp_path, trials=30, workers=2)))
    assert [trial.number for trial in trials if not trial.succeeded] == [1]
    assert trials[1].error["args"] == [f"worker {trials[1].worker} was lost while it ran this trial"]
    assert sorted(number for number, _ in runs(tmp_path)) == list(range(30))
    assert len({process for _, process in runs(tmp_path)}) == 3
    (notice,) = notices()
    assert notice.endswith("was killed by SIGKILL, perhaps for want of memory; starting it again (1 of 3)")


@pytest.mark.usefixtures("workers_find_the_objectives")
def test_a_pod_searches_without_waiting_for_its_peers(tmp_path):
    timed = engine.start_clock(assignment(tmp_path, trials=4, workers=2, start_timeout=30), time.time())
    document = engine.for_workers(Bowl(timed)).model_dump(mode="json")
    (tmp_path / "assignment.json").write_text(json.dumps(document))
    program = (
        "import socket, sys; from shardline.training.launchers import in_pod; "
        "socket.gethostname = lambda: 'localhost'; sys.exit(in_pod.main(*sys.argv[1:]))"
    )
    hosts = ["127.0.0.2", "localhost"]  # Nothing answers for the first.
    subprocess.run([sys.executable, "-c", program, tmp_path / "assignment.json", digest(document), *hosts], check=True)
    assert [trial.worker for trial in TrialStore(timed.folder).ended()] == [1] * 4


@pytest.mark.usefixtures("workers_find_the_objectives")
def test_losses_beyond_the_restarts_end_the_step(tmp_path):
    with pytest.raises(ShardlineError, match=r"was killed by SIGKILL.*\nTraining stopped after 0 restarts"):
        engine.search(objectives.AlwaysKilled(assignment(tmp_path, trials=30, workers=2, restarts=0)))
