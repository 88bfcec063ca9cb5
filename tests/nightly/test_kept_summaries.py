"""validate and transform read only the parts that are new, and give what a run from scratch gives."""

import json
import os
import shutil
import tempfile
from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.data import customers, replaced

import shardline
from shardline.compute.dataset import Dataset
from shardline.compute.parts import Parts
from shardline.store.artifact import Artifact
from shardline.tensors import expr
from shardline.tensors.identity import UnnameableError, identity_of
from shardline.tensors.statistics import Counts, Moments, Sketch

STEPS = ("validate", "transform")


@dataclass(frozen=True, slots=True)
class Capped(Moments):
    """A plug-in's statistic whose setting is not in its `__dict__`."""

    limit: int


def date_of(day):
    return date(2024, 1, 1) + timedelta(day)


class Window:
    """Daily files, of which the last is the test split and the one before it the validation split."""

    def __init__(self, folder, rows=300, **settings):
        self.folder = folder
        self.root = folder / "root"
        self.file = folder / "pipeline.yaml"
        self.rows = rows
        (folder / "days").mkdir()
        pipeline = {
            "name": "churn",
            "root": "root",
            "source": "days",
            "label": "churned",
            "features": {"exclude": ["tier", "spend", "customer_id"]},
        }
        self.file.write_text(json.dumps(pipeline | settings))

    def table(self, day):
        """One row in ten has no label."""
        table = customers(self.rows, seed=day)
        labels = pa.array(table["churned"].to_pylist(), mask=np.arange(self.rows) % 10 == day % 10)
        return replaced(table, "churned", labels).append_column("day", [[date_of(day)] * self.rows])

    def write(self, day, table):
        pq.write_table(table, self.folder / f"days/{day:03d}.parquet")

    def hold(self, days):
        for path in self.folder.glob("days/*"):
            if int(path.stem) not in days:
                path.unlink()
        for day in days:
            if not (self.folder / f"days/{day:03d}.parquet").exists():
                self.write(day, self.table(day))
        self.split = {"time": "day", "validation": str(date_of(days[-2])), "test": str(date_of(days[-1]))}

    def run(self, root=None, **settings):
        return shardline.run(self.file, root=root, until="transform", set={"split": self.split, **settings})

    def reused(self, **settings):
        """The parts that each step reused, in a run whose files are checked against those of one in an empty root."""
        run = self.run(**settings)
        from_scratch = self.run(tempfile.mkdtemp(dir=self.folder), **settings)
        for step in STEPS:
            assert from_scratch.steps[step].manifest.details["reused_parts"] == 0
            assert checksums(run, step) == checksums(from_scratch, step)
        return [run.steps[step].manifest.details["reused_parts"] for step in STEPS]

    def attachments(self):
        return sorted(self.root.glob("_partitions/*.summaries"))


def checksums(run, step):
    return {file.path: file.xxh128 for file in run.steps[step].manifest.files}


@pytest.fixture(autouse=True)
def small_samples(monkeypatch):
    """So that a few small days have more rows than are sampled."""
    monkeypatch.setattr("shardline.validation.part_profile._SAMPLE_ROWS", 200)
    monkeypatch.setattr("shardline.validation.duplicates._KEPT_ROWS", 300)
    monkeypatch.setattr("shardline.features.sampling._MOST_ROWS", 200)


@pytest.fixture
def window(tmp_path):
    """After a first night on six days."""
    window = Window(tmp_path)
    window.hold(range(6))
    window.run()
    return window


def test_a_window_that_moves_on_reads_the_new_day_and_fits_on_the_one_that_enters_train(window):
    for first in (1, 2):
        window.hold(range(first, first + 6))
        assert window.reused() == [5, 4]
    steps = window.run().steps
    assert steps["validate"].manifest.summary.endswith("; 5 of 6 parts reused")
    assert steps["transform"].manifest.summary.endswith("; 4 of 6 parts reused")


def test_an_old_day_that_has_changed_is_read_again(window):
    window.write(2, replaced(window.table(2), "age", np.full(window.rows, 99)))
    assert window.reused() == [5, 5]


def test_summaries_that_are_gone_or_damaged_are_made_again(window):
    attachments = window.attachments()
    for path in attachments[::2]:
        path.unlink()
    for path in attachments[1::2]:
        path.write_bytes(path.read_bytes()[:-1])
    window.hold(range(1, 6))
    assert window.reused() == [0, 0]


def test_a_retry_reads_no_part_that_the_failed_attempt_had_summarised(tmp_path, monkeypatch):
    def fail(*_):
        raise shardline.ShardlineError("the worker was lost")

    window = Window(tmp_path)
    window.hold(range(4))
    with monkeypatch.context() as patch:
        patch.setattr("shardline.validation.duplicates.share_of", fail)
        with pytest.raises(shardline.ShardlineError, match="the worker was lost"):
            window.run()
    assert window.reused() == [4, 0]


def test_clean_keeps_the_summaries_of_the_last_window_only(window):
    window.hold(range(1, 7))
    window.run()
    before = window.attachments()
    for path in window.root.rglob("*"):
        then = path.stat().st_mtime - 40 * 86_400
        os.utime(path, (then, then))
    shardline.clean(window.file, delete=True)
    # Those of the first day: its profile, its survey and its statistics.
    assert len(before) - len(window.attachments()) == 3
    window.hold(range(2, 8))
    assert window.reused() == [5, 4]


@pytest.mark.parametrize(
    ("features", "reused"),
    [
        ({"age": ["bucketize"]}, 5),
        ({"age": ["zscore", "bucketize"]}, 2),
        ({"plan": ["target"]}, 2),
    ],
    ids=["of a column", "after a fitted node", "by the rows' places"],
)
def test_a_statistic_is_gathered_again_if_more_than_the_rows_decides_it(tmp_path, features, reused):
    window = Window(tmp_path, features={"columns": features, "exclude": ["tier", "spend", "customer_id"]})
    window.hold(range(6))
    window.run()
    window.hold(range(1, 6))
    assert window.reused() == [5, reused]


@pytest.mark.slow
def test_other_features_or_another_label_do_not_get_the_summaries_of_the_first(window):
    assert window.reused(**{"features.columns": {"age": ["log1p", "zscore"]}})[1] == 2
    assert window.reused(label="tier", **{"features.exclude": ["churned", "spend", "customer_id"]}) == [6, 0]


@pytest.mark.slow
def test_a_window_that_shrinks_below_the_kept_samples_reads_its_train_split_again(tmp_path):
    window = Window(tmp_path)
    window.hold(range(8))
    window.run()
    window.hold(range(3, 8))
    assert window.reused() == [5, 5]
    window.hold(range(5, 8))
    assert window.reused() == [2, 2]


@pytest.mark.slow
def test_many_small_files_share_parts_of_which_most_outlast_a_night(tmp_path, monkeypatch):
    monkeypatch.setattr("shardline.compute.parts._MOST_UNBUNDLED_FILES", 10)
    monkeypatch.setattr("shardline.compute.parts.USUAL_BUNDLE_ROWS", 150)
    window = Window(tmp_path, rows=50)
    window.hold(range(40))
    parts = window.run().steps["validate"].manifest.details["parts"]
    assert 5 < parts < 30
    window.hold(range(1, 41))
    assert min(window.reused()) >= parts - 4


def test_each_row_is_drawn_by_itself_even_in_a_file_that_came_twice(window):
    shutil.copy(window.folder / "days/001.parquet", window.folder / "days/001-again.parquet")
    ingest = Artifact.open(window.run().steps["ingest"].uri)
    assert len({file.xxh128 for file in ingest.files_in("train") if file.rows}) == 4
    parts = Parts(Dataset.of(ingest), None).by_split["train"]
    draws = np.array([part.draws(20_000) for part in parts])
    assert np.abs(np.corrcoef([*draws, np.arange(20_000)]) - np.eye(6)).max() < 0.03
    assert np.abs(np.sort(draws.ravel()) - np.linspace(0, 1, draws.size)).max() < 0.01


def test_statistics_are_named_alike_only_if_they_summarise_alike():
    def statistics():
        x = expr.feed("x")
        y = expr.feed("y")
        return [
            Moments([x]),
            Sketch([x]),
            Moments([y]),
            Moments([x - y]),
            Moments([y - x]),
            Moments([expr.fill_nan(x, 0)]),
            Moments([expr.fill_nan(x, np.nan)]),
            Counts([x, y]),
            Counts([y, x]),
            Capped([x], limit=1),
            Capped([x], limit=2),
            Counts([x, y], top_k=3),
            Counts([expr.search_sorted(x, [1, 2])]),
            Counts([expr.search_sorted(x, [1, 3])]),
            Counts([expr.lookup(x, pa.array(["a", "bc"]), [1, 2], 0)]),
            Counts([expr.lookup(x, pa.array(["ab", "c"]), [1, 2], 0)]),
        ]

    def names():
        feeds = {"x": {"column": "age"}, "y": {"column": "visits"}}
        return [json.dumps(identity_of(statistic, feeds)) for statistic in statistics()]

    assert names() == names()
    assert len(set(names())) == len(statistics())
    with pytest.raises(UnnameableError):
        identity_of(Counts([], missing=object()), {})
