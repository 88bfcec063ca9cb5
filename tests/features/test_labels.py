"""Labels whose values are not the classes that were meant, and labels with too many classes."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import shardline
from shardline import InputError
from shardline.models.gbdt import Gbdt
from shardline.spec.features import LabelSettings
from shardline.tasks import label_fitting
from shardline.tasks.survey import MOST_CLASSES

MEASURED = [*(f"{value:.2f}" for value in np.linspace(1, 9, 300)), "<1.0", "<1.0", ">9"]


def fitted(values, cuts=(), **settings):
    settings = LabelSettings(column="y", **settings)
    parts = [pa.array(part) for part in np.split(np.array(values), cuts)]
    return label_fitting.fit(
        settings, parts[0].type, {"train": [label_fitting.summarise(part, settings) for part in parts]}
    )


def pipeline(folder, values, **sections):
    pq.write_table(pa.table({"x": np.sin(np.arange(len(values))), "y": values}), folder / "rows.parquet")
    source = {"uri": str(folder / "rows.parquet")}
    return {"name": "labels", "root": str(folder / "root"), "source": source, "label": "y", **sections}


@pytest.mark.parametrize(
    ("values", "named", "classes"),
    [
        (["yes", "Yes", "no", "NO", " no"], "' no' and 'NO' and 'no'; 'Yes' and 'yes'", 2),
        (["caf\u00e9", "cafe\u0301", "tea", "juice"], r"'cafe\u0301' and 'caf\xe9'", 3),
        (["1", "1.0", "0", "don't know"], "'1' and '1.0'", 3),
        (["don't  go", "don't\u00a0go", "stay", "stay\u200b"], r"'stay' and 'stay\u200b'", 2),
        (MEASURED, "'<1.0', '>9' in 60 rows", 0),
    ],
)
def test_the_refusal_names_the_values_and_its_remedy_works(tmp_path, values, named, classes):
    settings = pipeline(tmp_path, values * 20)
    with pytest.raises(InputError) as refusal:
        shardline.run(settings, until="transform")
    assert named in str(refusal.value)
    key, sql = re.search("set `(.*?)` to `(.*?)`", str(refusal.value)).groups()
    transform = shardline.run(settings, until="transform", set={key: sql}).steps["transform"].manifest
    assert len(transform.details["label"]["classes"]) == classes
    assert transform.warnings == []


@pytest.mark.parametrize(
    ("values", "task"), [(["a", "A", "b"], "multiclass"), (["a", "A"], "binary"), (MEASURED, "multiclass")]
)
def test_a_named_task_keeps_the_classes_with_a_warning(values, task):
    with pytest.raises(InputError, match=f"To keep the classes as they are, set `label.task` to `{task}`"):
        fitted(values)
    label, (warning,) = fitted(values, task=task)
    assert set(label.classes) == set(values)
    assert "source.derive.y" in warning


def test_a_task_that_the_values_do_not_suit_is_refused_with_their_names():
    with pytest.raises(InputError, match="differ only in spelling .'Yes' and 'yes'"):
        fitted(["yes", "Yes", "no"], task="binary")
    with pytest.raises(InputError, match="regression needs numbers, but 'y' is text, with '<1.0', '>9' in 3 rows"):
        fitted(MEASURED, task="regression")
    with pytest.raises(InputError, match="is text, with '<1.0' in 2 rows"):
        fitted([*map(str, range(MOST_CLASSES + 9)), "<1.0", "<1.0"])
    with pytest.raises(InputError, match="holds its numbers as text"):
        fitted(MEASURED[:-3])


@pytest.mark.parametrize(
    "values", [["1", "2", "3", "4+"], ["1.1", "1.10", "01", "001"], [f"{code:05d}" for code in range(99)] * 3]
)
def test_codes_and_grades_are_classes(values):
    label, warnings = fitted(values)
    assert (len(label.classes), warnings) == (len(set(values)), [])


def test_too_many_classes_for_trees_are_refused_before_shards_are_written_and_auto_does_without(tmp_path):
    classes = [f"c{number}" for number in range(Gbdt.most_classes + 1)]
    settings = pipeline(tmp_path, classes, train={"model": "gbdt"})
    with pytest.raises(InputError, match="gbdt takes up to 2,000 classes, and the label 'y' has 2,001"):
        shardline.run(settings)
    assert not list(tmp_path.rglob("*.tfrecord"))
    shardline.run(settings, until="transform", set={"train.model": "auto"})
    with pytest.raises(InputError, match="gbdt takes up to 2,000 classes"):
        shardline.run(settings)


@pytest.mark.parametrize("cuts", [(), (1, 5, 400), tuple(range(10, 1000, 10))])
def test_wild_values_are_left_out_of_the_mean_for_any_partitioning(cuts):
    ordinary = 1e9 + np.random.default_rng(0).normal(size=997)
    values = np.append([-1e30, 0, 0], ordinary)
    label, (warning,) = fitted(values, cuts)
    assert label.mean == pytest.approx(ordinary.mean(), abs=1e-5)
    assert label.std == pytest.approx(values.std())
    assert label.double
    assert "wild values such as -1e+30 in 3 train rows" in warning


def test_a_long_tail_and_a_rare_amount_are_not_wild():
    random = np.random.default_rng(0)
    for values in (random.lognormal(0, 3, 5000), np.where(random.random(5000) < 0.01, random.normal(900, 1, 5000), 0)):
        label, warnings = fitted(values)
        assert (label.mean, label.double, warnings) == (pytest.approx(values.mean()), False, [])
