"""Scoring a split with a model, and with the published one beside it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from shardline import progress
from shardline.compute import arrays
from shardline.compute.dataset import Dataset
from shardline.export.model import Model
from shardline.tables import row_hash
from shardline.tasks import labels
from shardline.tensors.backends.arrow import Array

# Exact metrics need all predictions in one place, so a split with more than this many is sampled evenly.
_MOST_PREDICTIONS = 20_000_000
_SAMPLE_ROWS, _SAMPLE_CELLS = 100_000, 5_000_000


@dataclass(frozen=True)
class Scored:
    """Raw rows, with their encoded labels and their predictions."""

    table: pa.Table
    truth: Array
    predicted: Array


@dataclass(frozen=True)
class Scores:
    truth: Array
    predicted: Array
    rival: Array
    """The other model's predictions, for this one's classes. Empty if there is none."""
    hashes: Array
    """Of each row's `hashed` columns. Empty if there are none."""
    sample: Scored
    dropped: dict[str, int]


def predictions(model: Model, table: pa.Table) -> Array:
    classes = model.description.classes
    parts = [outputs["probabilities" if classes else "value"] for outputs in model.score(table)]
    return np.concatenate(parts) if parts else np.empty((0, len(classes)) if classes else 0, np.float32)


def score(
    dataset: Dataset, split: str, model: Model, rival: Model | None, kept: Sequence[str], hashed: Sequence[str]
) -> Scores:
    """The sample has the model's columns, and those in `kept`."""
    label, chunks = model.description.label, dataset.chunks(split)
    own = dataset.columns([*(input.column for input in model.description.inputs), *kept])
    others = [input.column for input in rival.description.inputs] if rival else []
    columns = dataset.columns([label.column, *own.names, *others, *hashed])
    rows = sum(chunk.rows for chunk in chunks)
    stride = math.ceil(rows * max(1, len(label.classes)) / _MOST_PREDICTIONS)
    cells = len(kept) + sum(int(np.prod(input.shape)) for input in model.description.inputs)
    share, random = min(_SAMPLE_ROWS, _SAMPLE_CELLS // cells + 1) * stride / rows, np.random.default_rng(0)

    parts, samples, dropped = [], [], {"unlabelled": 0, "unknown_class": 0, "unsampled": 0}
    for done, chunk in enumerate(chunks):
        progress.update("scoring", done, len(chunks))
        table = chunk.read(columns)
        truth = labels.encode(arrays.whole(table[label.column]), label)
        unlabelled, unknown = np.isnan(truth), (truth < 0) & bool(label.classes)
        usable = np.flatnonzero(~unlabelled & ~unknown)
        chosen = usable[::stride]
        for cause, count in zip(dropped, (unlabelled.sum(), unknown.sum(), len(usable) - len(chosen)), strict=True):
            dropped[cause] += int(count)
        table, drawn = table.take(chosen), random.random(len(chosen)) < share
        theirs = _for_classes(rival, predictions(rival, table), label.classes) if rival else np.empty(0)
        hashes = row_hash.of_row(table.select(hashed)) if hashed else np.empty(0, np.uint64)
        parts.append((truth[chosen], predictions(model, table), theirs, hashes, drawn))
        samples.append(table.select(own.names).filter(drawn).cast(own))
    truth, predicted, theirs, hashes, drawn = map(np.concatenate, zip(*parts, strict=True))
    sample = Scored(pa.concat_tables(samples).combine_chunks(), truth[drawn], predicted[drawn])
    return Scores(truth, predicted, theirs, hashes, sample, dropped)


def _for_classes(model: Model, predicted: Array, classes: Sequence[str]) -> Array:
    """A class that the model does not know gets no probability."""
    if not classes:
        return predicted
    places = {name: place for place, name in enumerate(model.description.classes)}
    return np.pad(predicted, ((0, 0), (0, 1)))[:, [places.get(name, -1) for name in classes]]
