"""The rows with which a row is compared, to explain its prediction.

An export is handed to people and servers that may not see the data. So its background is made up: each column is spread
as in the train split, but is shuffled by itself, and holds only means and the categories that the export lists anyway.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from shardline.compute.dataset import Dataset
from shardline.errors import InputError, ShardlineError
from shardline.export.description import sample_request
from shardline.export.model import Model, raw_tensors
from shardline.scoring import record
from shardline.scoring.categories import Categories
from shardline.store import cache, failures, files
from shardline.store.documents import parse_document
from shardline.tensors.backends.arrow import Array
from shardline.tensors.inputs import LARGEST, Input

BACKGROUND = "background.json"
ROWS = 32
MOST_STORED_CELLS = 2_000
"""For a model that takes more values a row, it is made only when it is needed, from the train split."""

_SEED = 0
_MOST_SAMPLED_ROWS = 16_384
_MOST_SAMPLED_CELLS = 1_000_000
_LEAST_ROWS_PER_MEAN = 5
_LARGEST_WHOLE_NUMBER = 2**53
# It has no letter and no digit, so that an op which looks for words finds none.
_STAND_IN = "\ufffd"


class _Stored(BaseModel):
    format_version: int = 1
    inputs: dict[str, list[object]]
    """By the name of the model's input, as in the sample request."""


def cells_per_row(inputs: Sequence[Input]) -> int:
    return sum(math.prod(input.shape) for input in inputs)


def export_files(dataset: Dataset, inputs: Sequence[Input], known: Mapping[str, Categories]) -> dict[str, bytes]:
    """What an export stores of its background, by path."""
    if cells_per_row(inputs) > MOST_STORED_CELLS:
        return {}
    stored = _Stored(inputs=sample_request(summarise(dataset, inputs, known))["inputs"])
    return {BACKGROUND: files.to_json(stored.model_dump())}


def summary_of(model: Model) -> dict[str, Array]:
    """The stored background. A model that has none gets the same from its train split, for as long as that exists."""
    inputs = model.description.inputs
    path = files.join(model.uri, BACKGROUND)
    if not files.exists(path):
        reason = f"it has no {BACKGROUND}, being of an earlier release or very wide"
        return summarise(_training_data(model, reason), inputs, record.categories_of(model) or {})

    stored = parse_document(_Stored, files.read(path), path)
    try:
        return {input.name: _as_tensor(stored.inputs[input.name], input) for input in inputs}
    except (KeyError, TypeError, ValueError):
        raise InputError(f"{path} does not fit the model's inputs; restore it from the model's export") from None


def train_rows_of(model: Model, rows: int) -> dict[str, Array]:
    """A seeded sample of real rows, which stays in memory."""
    return _sample(_training_data(model, "of `explain.background: train`"), model.description.inputs, rows)


def summarise(dataset: Dataset, inputs: Sequence[Input], known: Mapping[str, Categories]) -> dict[str, Array]:
    """`ROWS` made-up rows. Each place of a list or a tensor counts as a column."""
    affordable = max(ROWS * _LEAST_ROWS_PER_MEAN, _MOST_SAMPLED_CELLS // cells_per_row(inputs))
    sample = _sample(dataset, inputs, min(_MOST_SAMPLED_ROWS, affordable))
    random = np.random.default_rng(_SEED)
    background = {}
    for input in inputs:
        places = sample[input.name].reshape(-1, math.prod(input.shape)).T
        if input.dtype == "string":
            spread = _without_unlisted(np.array([_spread_texts(texts) for texts in places]), known.get(input.column))
        else:
            spread = np.array([_spread_numbers(numbers) for numbers in places])
        rows = random.permuted(spread, axis=1).T
        if input.padded:
            rows = _with_padding_last(rows)
        background[input.name] = rows.reshape(ROWS, *input.shape)
    return background


def has_only_stand_ins(values: Array) -> bool:
    """Whether a column of the background shows nothing of the texts that it held in training."""
    if values.dtype != object:
        return False
    texts = set(values.ravel()) - {""}
    return bool(texts) and all(text.startswith(_STAND_IN) for text in texts)


def _training_data(model: Model, reason: str) -> Dataset:
    ingest = model.description.lineage["ingest"]
    try:
        with failures.explained():
            artifact = cache.reopen(ingest["uri"], ingest["digest"])
    except (ShardlineError, OSError):
        artifact = None
    if artifact is None or artifact.digest != ingest["digest"]:
        raise InputError(
            f"explaining the model in {model.uri} takes its train split, because {reason}, and {ingest['uri']} is gone "
            "or out of reach; run the model's pipeline again, and explain the model that it exports"
        )
    return Dataset.of(artifact)


def _sample(dataset: Dataset, inputs: Sequence[Input], rows: int) -> dict[str, Array]:
    """Up to that many rows, each as likely as any other of the chunks that are read."""
    chunks = record.sampled_chunks(dataset)
    ends = np.cumsum([chunk.rows for chunk in chunks])
    chosen = np.random.default_rng(_SEED).choice(ends[-1], min(rows, ends[-1]), replace=False)
    columns = dataset.columns([input.column for input in inputs])
    parts = []
    for chunk, end in zip(chunks, ends, strict=True):
        start = end - chunk.rows
        places = chosen[(chosen >= start) & (chosen < end)] - start
        if len(places):
            parts.append(raw_tensors(chunk.read(columns).take(places), inputs))
    return {input.name: np.concatenate([part[input.name] for part in parts]) for input in inputs}


def _spread_numbers(numbers: Array) -> Array:
    """The means of equal shares of the sorted numbers, so that the column keeps its mean; then its share of NaN."""
    present = np.sort(numbers[np.abs(numbers) < LARGEST])
    spread = np.full(ROWS, np.nan)
    filled = round(ROWS * len(present) / len(numbers))
    groups = min(filled, len(present) // _LEAST_ROWS_PER_MEAN)
    if not groups:
        return spread
    shares = np.split(present, np.arange(1, groups) * len(present) // groups)
    # Measured from its least value, a share of equal numbers has exactly that number for its mean.
    means = np.array([share[0] + (share - share[0]).mean() for share in shares])
    spread[:filled] = _on_grid_of(present, means)[np.arange(filled) * groups // filled]
    return spread


def _on_grid_of(numbers: Array, means: Array) -> Array:
    """Rounded to the step between whole numbers, so that a count stays whole, and a date stays at midnight."""
    are_whole = (numbers == np.round(numbers)) & (np.abs(numbers) < _LARGEST_WHOLE_NUMBER)
    if not are_whole.all():
        return means
    step = np.gcd.reduce(numbers.astype(np.int64)) or 1
    rounded: Array = np.round(means / step) * step
    return rounded


def _spread_texts(texts: Array) -> Array:
    """Each text about as often as its share. The commonest come first, so that the rare ones get their joint share."""
    distinct, counts = np.unique(texts, return_counts=True)
    commonest_first = np.argsort(-counts, kind="stable")
    in_order = np.repeat(distinct[commonest_first], counts[commonest_first])
    middles = (np.arange(ROWS) + 0.5) * len(texts) / ROWS
    spread: Array = in_order[middles.astype(int)]
    return spread


def _without_unlisted(texts: Array, known: Categories | None) -> Array:
    """With a stand-in for each text that the export does not list, such as prose, a hashed key or a rare name."""
    distinct = pa.array(texts.ravel(), pa.string()).unique()
    is_listed = known.holds(distinct) if known else np.zeros(len(distinct), bool)
    unlisted = [text for text in distinct.filter(~is_listed).to_pylist() if text]
    # They differ, so that a hashed column does not fall into a single bucket.
    stand_ins = {text: _STAND_IN * (place % ROWS + 1) for place, text in enumerate(unlisted)}
    return np.array([stand_ins.get(text, text) for text in texts.ravel()], object).reshape(texts.shape)


def _with_padding_last(lists: Array) -> Array:
    is_padding = lists == "" if lists.dtype == object else np.isnan(lists)
    return np.take_along_axis(lists, np.argsort(is_padding, axis=1, kind="stable"), axis=1)


def _as_tensor(values: list[object], input: Input) -> Array:
    shape = (ROWS, *input.shape)
    if input.dtype == "string":
        return np.array(values, object).reshape(shape)
    numbers = np.array(values, float).reshape(shape)
    return np.where(np.abs(numbers) < LARGEST, numbers, np.nan)
