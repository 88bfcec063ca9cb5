"""Growing the trees, and scoring with them in LightGBM."""

import math
from collections.abc import Sequence
from typing import Any

import lightgbm
import numpy as np
from lightgbm.basic import LightGBMError

from shardline import progress
from shardline.compute.machine import cores
from shardline.errors import SettingError
from shardline.models.fit import Fit
from shardline.models.gbdt.history import History, side_by_side
from shardline.models.gbdt.links import Link
from shardline.models.gbdt.parameters import OPTIONS_KEY, parameters
from shardline.models.gbdt.queries import MOST_ROWS, Queries
from shardline.models.gbdt.targets import Target, targets_of
from shardline.models.gbdt.text_start import TextStart
from shardline.models.matrix.family import read_train_split
from shardline.models.matrix.layout import Matrix
from shardline.models.matrix.table import Table
from shardline.models.offers import Stored
from shardline.shards.loading import Shards
from shardline.store.artifact import Artifact
from shardline.tasks.label import Label
from shardline.tensors.backends.arrow import Array
from shardline.training.assignment import Assignment
from shardline.training.checkpoint import Position
from shardline.wording import counted

TREES = "network/trees.txt"
_CELLS_PER_THREAD = 1_000_000
# The validation loss of a class that no validation row has falls for as long as its probability does, so it cannot
# tell when to stop.
_ROUNDS_OF_ABSENT_CLASS = 50


def fit(assignment: Assignment) -> Fit:
    shards = Shards(assignment.shards)
    label = shards.schema.label
    text_start = TextStart(Matrix.in_recipe(assignment.recipe), label)
    validated = shards.rows["validation"] > 0
    params = parameters(assignment.settings, label, shards.rows["train"], validated, text_start.default_parameters)
    targets = targets_of(label, assignment.settings.options)

    matrix, train = read_train_split(assignment, shards)
    tables = [train, matrix.read(shards, "validation", assignment.weighting)] if validated else [train]
    note_cut_groups(tables[0])
    useful_threads = math.ceil(tables[0].values.size / _CELLS_PER_THREAD)
    params.setdefault("num_threads", min(assignment.threads or cores(), useful_threads))

    earlier = Artifact.open(assignment.start) if assignment.start else None
    texts = []
    positions = []
    for place, target in enumerate(targets):
        start = load(earlier, place) if earlier else None
        title = f"booster {place + 1} of {len(targets)}, " if len(targets) > 1 else ""
        seconds = assignment.seconds_left / (len(targets) - place)
        text, position = _grow(params | target.parameters, target, tables, matrix, start, title, seconds)
        texts.append(text)
        positions.append(position)

    kept = [lightgbm.Booster(model_str=text) for text in texts]
    values = tables[-1].values
    loss = tables[-1].loss(scores(kept, values, label, params["num_threads"], text_start.logits(values)))
    files = {_path(place): text.encode() for place, text in enumerate(texts)}
    return Fit(assignment.recipe.with_state(matrix=matrix), side_by_side(positions), files, loss)


def _grow(
    params: dict[str, Any],
    target: Target,
    tables: Sequence[Table],
    matrix: Matrix,
    start: lightgbm.Booster | None,
    title: str,
    seconds: float,
) -> tuple[str, Position]:
    """One booster's model text up to its best round, and its history. It goes on from `start`, if there is one."""
    params = dict(params)
    rounds = params.pop("num_iterations")
    patience = params.pop("early_stopping_round")
    columns = {"feature_name": matrix.names, "categorical_feature": matrix.categorical}
    text_start = TextStart(matrix, tables[0].label)
    datasets = [dataset(table, target, init_score=text_start.init_score(table.values), **columns) for table in tables]
    if len(tables) > 1 and target.is_absent_from(tables[1].labels):
        rounds = min(rounds, _ROUNDS_OF_ABSENT_CLASS)
    earlier_rounds = 0
    if start:
        earlier_rounds = start.current_iteration()
        shift(start, -target.offset)

    history = History(params["learning_rate"], patience, _loss_unit(target, tables[0].label), title, seconds)
    try:
        booster = lightgbm.train(params, datasets[0], rounds, datasets, init_model=start, callbacks=[history])
    except LightGBMError as error:
        raise SettingError(OPTIONS_KEY, f"LightGBM says: {str(error).strip()}") from None

    position = history.final_position()
    kept_rounds = earlier_rounds + position.schedule.best_epoch
    correction = 0.0
    if target.quantile and len(tables) > 1:
        validation = tables[1]
        predicted = booster.predict(validation.values, num_iteration=kept_rounds, num_threads=params["num_threads"])
        correction = target.correction(target.values(validation.labels) - predicted, validation.weights)
    shift(booster, target.offset + correction)
    text = booster.model_to_string(kept_rounds)
    position.parameters = count_leaves(text)
    return text, position


def _loss_unit(target: Target, label: Label) -> float:
    """What turns LightGBM's loss into the task's own, which is of the label in standard deviations."""
    if target.quantile:
        return label.std
    return label.std**2 if target.parameters["objective"] == "regression" else 1


def _path(place: int) -> str:
    return f"network/trees-{place}.txt" if place else TREES


def load(stored: Stored, place: int = 0) -> lightgbm.Booster:
    """One of a stored model's boosters."""
    return lightgbm.Booster(model_str=stored.read(_path(place)).decode())


def load_all(stored: Stored, label: Label) -> list[lightgbm.Booster]:
    return [load(stored, place) for place in range(len(targets_of(label)))]


def raw_outputs(boosters: Sequence[lightgbm.Booster], values: Array, threads: int = 1) -> Array:
    """The sums of the trees of a label's boosters, side by side, as `[rows, outputs]`."""
    columns = []
    for booster in boosters:
        raw = np.asarray(booster.predict(values, raw_score=True, num_threads=threads))
        columns.append(raw.reshape(len(values), booster.num_model_per_iteration()))
    return np.hstack(columns)


def scores(
    boosters: Sequence[lightgbm.Booster], values: Array, label: Label, threads: int = 1, start: Array | None = None
) -> Array:
    """`start` holds the raw outputs that the trees add to, if they were grown from any."""
    link = Link.of(boosters[0].params["objective"], label)
    raw = raw_outputs(boosters, values, threads)
    return link.scores(link.total(raw if start is None else start + raw))


def dataset(table: Table, target: Target, **options: Any) -> lightgbm.Dataset:
    """`options` are those of `lightgbm.Dataset`."""
    queries = Queries.of(table)
    rows = table[queries.rows]
    return lightgbm.Dataset(
        rows.values, target.values(rows.labels), weight=rows.weights, group=queries.sizes, **options
    )


def note_cut_groups(table: Table) -> None:
    cut_groups = Queries.of(table).cut_groups
    if cut_groups:
        groups = counted(cut_groups, "group")
        progress.watcher().notice(f"LightGBM ranks up to {MOST_ROWS:,} rows at once, so it gets {groups} in pieces")


def shift(booster: lightgbm.Booster, amount: float) -> None:
    """Add a constant to every prediction of a regression."""
    if not amount:
        return
    (first_tree,) = booster.dump_model(num_iteration=1)["tree_info"]
    for leaf in range(first_tree["num_leaves"]):
        booster.set_leaf_output(0, leaf, booster.get_leaf_output(0, leaf) + amount)


def count_leaves(model_text: str) -> int:
    prefix = "num_leaves="
    return sum(int(line.removeprefix(prefix)) for line in model_text.splitlines() if line.startswith(prefix))
