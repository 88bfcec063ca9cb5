"""The model and the text features that `init` writes."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import cli
from support.texts import tickets

import shardline
from shardline.errors import InputError
from shardline.features.plan import Plan
from shardline.store.artifact import Artifact

TICKETS = tickets(rows=600).drop(["cost", "part"])
MORE = "train: {model: ensemble, budget: 10m}"


def saved(folder, table):
    pq.write_table(table, folder / "rows.parquet")
    return folder / "rows.parquet"


def proposed(folder, table, **settings):
    file = shardline.init(saved(folder, table), "topic", folder / "pipeline.yaml", set=settings, force=True)
    return shardline.load(file), file.read_text()


def chains(pipeline):
    return {name: [op.written() for op in chain] for name, chain in pipeline.features.columns.items()}


def test_prose_gets_text_and_an_identifier_is_still_the_key(tmp_path):
    table = TICKETS.append_column("ticket", pa.array([f"T-{row}" for row in range(len(TICKETS))]))
    pipeline, text = proposed(tmp_path, table)
    assert chains(pipeline) == {"remarks": ["text"], "size": ["zscore"]}
    assert (pipeline.split.key, pipeline.train.model) == (("ticket",), "gbdt")
    assert MORE in text


def test_a_text_may_be_the_only_feature_and_the_last_line_says_how_to_ask_for_more(tmp_path):
    done = cli.shardline("init", saved(tmp_path, TICKETS.drop(["size"])), "--label", "topic", cwd=tmp_path)
    assert chains(shardline.load(tmp_path / "pipeline.yaml")) == {"remarks": ["text"]}
    assert done.stdout.splitlines()[-1].endswith(MORE)


@pytest.mark.parametrize("features", [{"exclude": ["remarks"]}, {"columns": {"remarks": ["frequency"]}}])
def test_what_the_user_gave_for_a_column_of_prose_stands(tmp_path, features):
    pipeline, _ = proposed(tmp_path, TICKETS, features=features)
    assert chains(pipeline).get("remarks") == features.get("columns", {}).get("remarks")


def test_no_text_is_written_beside_an_export_that_cannot_hold_it(tmp_path):
    pipeline, _ = proposed(tmp_path, TICKETS, train={"model": "gbdt"}, export=["lightgbm"])
    assert chains(pipeline) == {"size": ["zscore"]}


def test_a_run_leaves_unlisted_prose_out_and_suggests_text(tmp_path):
    settings = {"name": "tickets", "root": str(tmp_path), "source": str(saved(tmp_path, TICKETS)), "label": "topic"}
    transform = shardline.run(settings, until="transform").steps["transform"]
    assert Plan.of(Artifact.open(transform.uri)).columns == ["size"]
    assert "'remarks' reads like prose" in " ".join(Artifact.open(transform.uri).manifest.notices)
    with pytest.raises(InputError, match=r"no column is left.*give it `\[text\]`"):
        shardline.run(settings | {"features": {"exclude": ["size"]}}, until="transform")


def test_a_network_is_written_where_trees_cannot_serve(tmp_path):
    numbers = TICKETS.drop(["remarks"])
    classes = numbers.set_column(1, "topic", pa.array([f"c{row % 120}" for row in range(len(numbers))]))
    pixels = pa.FixedSizeListArray.from_arrays(np.random.default_rng(0).random(len(numbers) * 400), 400)
    cases = [
        (classes, {}, "trees are slow for 120 classes"),
        (numbers.append_column("image", pixels), {}, "a tensor of 400 numbers"),
        (numbers, {"export": ["keras"]}, "cannot be exported as keras"),
    ]
    for table, settings, reason in cases:
        pipeline, text = proposed(tmp_path, table, **settings)
        assert pipeline.train.model == "mlp"
        assert reason in text
    assert MORE not in text  # Nor can the ensemble be exported as Keras.


def test_settings_for_train_keep_the_default_model(tmp_path):
    pipeline, _ = proposed(tmp_path, TICKETS, train={"epochs": 3})
    assert (pipeline.train.model, pipeline.train.epochs) == ("mlp", 3)


def test_init_does_not_look_for_a_model_to_start_from(tmp_path):
    damaged = tmp_path / "models/tickets/1/version.json"
    damaged.parent.mkdir(parents=True)
    damaged.write_text("{")
    settings = {"name": "tickets", "publish": {"uri": str(tmp_path / "models")}, "train": {"warm_start": True}}
    pipeline, _ = proposed(tmp_path, TICKETS, gates={"enforce": False}, **settings)
    assert pipeline.train.warm_start


def test_categories_seen_once_are_kept_where_they_are_many_or_the_model_cross_validates(tmp_path):
    codes = [f"c{row}" if row % 10 == 0 else f"c{row % 7}" for row in range(len(TICKETS))]
    table = TICKETS.drop(["remarks"]).append_column("code", pa.array(codes))
    table = table.append_column("kind", pa.array([f"k{row % 5}" for row in range(len(table))]))
    pipeline, _ = proposed(tmp_path, table)
    assert [pipeline.features.columns[name][0].min_count for name in ("code", "kind")] == [1, 2]

    settings = {"name": "tickets", "root": str(tmp_path), "source": str(tmp_path / "rows.parquet"), "label": "topic"}
    sizes = {}
    for model in ("gbdt", "ensemble"):
        run = shardline.run(settings | {"train": {"model": model}}, until="transform")
        fields = Plan.of(Artifact.open(run.steps["transform"].uri)).shard_schema.features
        sizes[model] = next(field.size for field in fields if field.name == "code")
    assert sizes["gbdt"] == 2 + 7 < sizes["ensemble"]
