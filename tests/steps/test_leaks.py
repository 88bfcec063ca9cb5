"""Columns that give the label away: what is found, what `init` writes, and how a run's warnings are shown."""

import json

import numpy as np
import pyarrow as pa
import pytest
from support import cli
from support.data import FAST, write_csv

import shardline
from shardline.tasks.label import Label
from shardline.validation import leaks

ROWS = 2000
RANDOM = np.random.default_rng(0)
A, B, C, NOISE = (RANDOM.normal(size=(4, ROWS)) * 30).round(1)
PRICE = RANDOM.lognormal(2, 1, ROWS).round(2) + 1
COUNT = RANDOM.integers(1, 10, ROWS)
SHOP = RANDOM.choice(["north", "south", "east", "west"], ROWS)
LATE = A + NOISE > 15
START = 1_700_000_000 + RANDOM.integers(0, 10**7, ROWS)
CUSTOMER = np.arange(ROWS) // 8
HONEST = {"a": A, "b": B, "c": C, "price": PRICE, "count": COUNT, "shop": SHOP}


def clock(minutes):
    return minutes // 60 % 24 * 100 + minutes % 60


def leaking(label, **columns):
    table = pa.table(HONEST | columns | {"y": label})
    classes = () if label.dtype == float else tuple(map(str, np.unique(label)))
    described = Label(column="y", task="multiclass" if classes else "regression", classes=classes)
    return [leak.columns for leak in leaks.find(table, described, list(HONEST | columns), [])]


@pytest.mark.parametrize(
    ("label", "column"),
    [
        (LATE, A + NOISE),
        (LATE, LATE ^ (RANDOM.random(ROWS) < 0.005)),
        (LATE, np.where(LATE, np.char.add("late ", SHOP), SHOP)),
        (LATE, pa.array(NOISE, mask=LATE)),
        (LATE, pa.array([f"ticket {row}" for row in range(ROWS)], mask=~LATE)),
        (np.abs(NOISE) > 40, NOISE),
        (np.exp(NOISE / 30), NOISE + C / 100),
        (CUSTOMER, np.char.add("c", CUSTOMER.astype(str))),
    ],
)
def test_one_column_that_gives_the_label_away(label, column):
    assert leaking(label, x=column) == [("x",)]


@pytest.mark.parametrize(
    ("label", "more", "expected"),
    [
        (A - B > 15, {}, ("a", "b")),
        (A - 2 * B + C > 15, {}, ("a", "b", "c")),
        (np.digitize(A - B, [-20, 0, 30]), {}, ("a", "b")),
        ((PRICE * COUNT).round(2), {}, ("price", "count")),
        (PRICE * COUNT + C, {}, ("c", "price", "count")),
        ((SHOP < "o") ^ (COUNT > 4), {}, ("count", "shop")),
        (NOISE > 15, {"left": START, "arrived": START + NOISE}, ("left", "arrived")),
        (NOISE.round() > 15, {"due": clock(START), "came": clock(START + NOISE.round())}, ("due", "came")),
    ],
)
def test_a_few_columns_that_do_so_together(label, more, expected):
    assert leaking(label, **more) == [expected]


@pytest.mark.parametrize(
    ("label", "more"),
    [
        (A - B + NOISE / 10 > 15, {}),
        (A - B + NOISE / 15, {}),
        (A + NOISE / 7 > 0, {}),
        (NOISE > 80, {}),
        (LATE[CUSTOMER], {"customer": np.char.add("c", CUSTOMER.astype(str)), "income": B[CUSTOMER]}),
        (LATE[CUSTOMER // 4], {"store_id": CUSTOMER // 4}),
        (np.sort(LATE), {"reference": [f"r{row}" for row in range(ROWS)], "id": np.arange(ROWS)}),
        (NOISE.cumsum(), {"day": np.arange(ROWS)}),
        (
            LATE,
            {"constant": np.ones(ROWS), "empty": pa.nulls(ROWS, pa.float64()), "huge": np.where(B > 0, np.inf, 1e299)},
        ),
    ],
)
def test_strong_columns_ids_and_slow_series_raise_no_alarm(label, more):
    assert leaking(label, **more) == []


def initialised(folder, table, label="late", **settings):
    """The text of the file that `init` writes, and its settings."""
    file = shardline.init(write_csv(pa.table(table), folder / "rows.csv"), label, folder / "p.yaml", set=settings)
    return file.read_text(), shardline.load(file)


def test_init_leaves_a_leak_out_and_says_why(tmp_path):
    delay = pa.array(A + NOISE, mask=np.arange(ROWS) % 50 == 0)
    text, pipeline = initialised(tmp_path, HONEST | {"delay": delay}, **{"source.derive.late": "delay > 15"})
    assert pipeline.features.exclude == ("delay",)
    assert "# Left out as a leak, because the label is derived from 'delay'" in text
    assert shardline.run(pipeline, until="transform").warnings == []


def test_init_finds_what_gives_a_rare_class_away_and_so_does_a_run(tmp_path):
    fraud = np.arange(100_000) % 2500 == 0
    table = {"amount": np.sin(np.arange(len(fraud))), "refund": pa.array(fraud * 9.5, mask=~fraud), "fraud": fraud}
    text, pipeline = initialised(tmp_path, table, "fraud")
    assert "because 'refund' all but decides the label by itself" in text
    assert (pipeline.features.exclude, pipeline.features.add) == (("refund",), {})
    warnings = shardline.run(pipeline, until="transform", set={"features": {}}).warnings
    assert any("'refund' all but decides" in warning for warning in warnings)


@pytest.mark.parametrize(("others", "settings"), [({}, {}), (HONEST, {"features.columns.x": ["robust"]})])
def test_init_keeps_a_leak_that_was_asked_for_or_is_the_only_column(tmp_path, others, settings):
    text, pipeline = initialised(tmp_path, others | {"x": NOISE, "late": NOISE > 0}, **settings)
    assert "x" in pipeline.features.columns
    assert "# Warning: 'x' all but decides" in text


@pytest.mark.slow
def test_a_label_derived_from_two_columns_warns_only_while_both_are_used(tmp_path):
    _, pipeline = initialised(tmp_path, HONEST, **{"source.derive.late": "a > 0.2 * b"})
    (warning,) = shardline.run(pipeline, until="transform").warnings
    assert warning.startswith("transform: the label is derived from 'a' and 'b'")
    assert shardline.run(pipeline, until="transform", set={"features": {"exclude": ["a"]}}).warnings == []


@pytest.mark.slow
def test_warnings_are_shown_by_init_repeated_last_by_a_run_and_repeated_before_a_refusal(tmp_path):
    write_csv(pa.table(HONEST | {"late": A - B > 15}), tmp_path / "rows.csv")
    said = "'a' and 'b' together all but decide the label"
    assert f"warning: {said}" in cli.shardline("init", "rows.csv", "--label", "late", cwd=tmp_path).stderr
    settings = [f"--set={name}={json.dumps(value)}" for name, value in FAST.items()]
    first = cli.shardline("run", "pipeline.yaml", *settings, cwd=tmp_path)
    assert f"  warning: {said}" in first.stderr
    assert first.stdout.splitlines()[-1].startswith(f"Warnings transform: {said}")

    cached = json.loads(cli.shardline("run", "pipeline.yaml", *settings, "--json", cwd=tmp_path).stdout)
    assert cached["steps"]["transform"]["cached"]
    assert cached["warnings"] == [f"transform: {text}" for text in cached["steps"]["transform"]["warnings"]] != []

    refused = cli.shardline("run", "pipeline.yaml", *settings, "--set=gates.thresholds.auc=1.5", status=3, cwd=tmp_path)
    assert refused.stderr.index("Warnings transform: ") < refused.stderr.index("error: evaluate said no")


def test_a_warning_says_what_to_check(tmp_path):
    _, pipeline = initialised(tmp_path, {"x": NOISE, "late": NOISE > 0})
    advice = "check that you have this column at the time of the prediction"
    (warning,) = shardline.run(pipeline, until="validate").warnings
    assert advice in warning
    assert advice in leaks.Leak(("x",), "a reason").warning


def test_beside_a_module_only_a_listed_column_is_taken_for_an_identifier(tmp_path):
    rows = write_csv(pa.table({"order": np.arange(ROWS), "a": A, "late": LATE}), tmp_path / "rows.csv")
    module = tmp_path / "preprocessing.py"
    module.write_text("def preprocessing_fn(inputs):\n    return {'a': inputs['a']}\n")

    def warnings(**features):
        pipeline = {"name": "late", "source": str(rows), "label": "late", "features": features}
        return shardline.run(pipeline, root=tmp_path / "root", until="validate").warnings

    assert "'order' looks like an identifier" in str(warnings())
    assert warnings(module=str(module)) == []
    assert "'order' looks like an identifier" in str(warnings(module=str(module), columns={"order": ["zscore"]}))
