"""What a run's lines, and the list of runs, say of a step."""

from datetime import UTC, datetime

import pytest
from support import cli
from support.data import churn_pipeline

import shardline
from shardline.cli import terminal
from shardline.store.runs import Entry, Journal


def test_progress_after_a_step_is_not_shown_as_that_steps(monkeypatch, capsys):
    monkeypatch.setattr(terminal, "_SECONDS_BETWEEN_LINES", -1)
    watcher = terminal.Terminal("run")
    watcher.step_started("publish")
    watcher.update("writing", 0, 0)
    watcher.step_finished("publish", "version 1", cached=False, seconds=1)
    watcher.update("reaching MLflow", 0, 0)
    during, _, after = capsys.readouterr().err.splitlines()
    assert during.split() == ["publish", "writing"]
    assert after.split() == ["run", "reaching", "MLflow"]


@pytest.mark.parametrize(
    ("label", "options", "is_standardised"),
    [
        ("spend", {}, True),
        ({"column": "spend", "quantiles": [0.1, 0.9]}, {}, True),
        ("spend", {"objective": "l1"}, False),
        ("churned", {}, False),
    ],
)
def test_train_says_when_its_loss_is_not_in_the_labels_units(tmp_path, label, options, is_standardised):
    file = churn_pipeline(tmp_path, 300, label=label, features={}, train={"model": "gbdt", "options": options})
    summary = shardline.run(file, until="train").steps["train"].manifest.summary
    assert (" (standardised label) at round " in summary) == is_standardised


@pytest.mark.parametrize(("status", "is_shown"), [("done", True), ("cached", True), ("failed", False)])
def test_the_list_of_runs_takes_no_error_for_a_model(tmp_path, status, is_shown):
    file = churn_pipeline(tmp_path, 50, root="root")
    entry = Entry(step="evaluate", status=status, started=datetime.now(UTC), seconds=1, text="what it said")
    Journal(str(tmp_path / "root"), "churn", "first").record(entry)
    assert ("what it said" in cli.shardline("runs", file).stdout) == is_shown
