"""The rows with which a row is compared, to explain its prediction.

An export is handed to people and servers that may not see the data. So the rows that it stores are made up, and real
ones are read only on request, from the artifact that the model was trained on.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from pydantic import BaseModel

from shardline.compute.dataset import Dataset
from shardline.errors import InputError
from shardline.export.description import sample_request
from shardline.export.model import Model, raw_tensors
from shardline.scoring import record
from shardline.scoring.categories import Categories
from shardline.scoring.made_up_rows import ROWS, made_up_rows
from shardline.store import files
from shardline.store.documents import parse_document
from shardline.tensors.backends.arrow import Array
from shardline.tensors.inputs import LARGEST, Input, cells_per_row

BACKGROUND = "background.json"
MOST_STORED_CELLS = 2_000
"""For a model that takes more values a row, it is made only when it is needed, from the train split."""

_SEED = 0
_MOST_SAMPLED_ROWS = 16_384
_MOST_SAMPLED_CELLS = 1_000_000
_LEAST_SAMPLED_ROWS = 160


class _Stored(BaseModel):
    format_version: int = 1
    inputs: dict[str, list[object]]
    """By the name of the model's input, as in the sample request."""


def export_files(dataset: Dataset, inputs: Sequence[Input], known: Mapping[str, Categories]) -> dict[str, bytes]:
    """What an export stores of its background, by path."""
    if cells_per_row(inputs) > MOST_STORED_CELLS:
        return {}
    stored = _Stored(inputs=sample_request(_summarise(dataset, inputs, known))["inputs"])
    return {BACKGROUND: files.to_json(stored.model_dump())}


def summary_of(model: Model) -> dict[str, Array]:
    """The stored background. A model that has none gets the same from its train split, for as long as that exists."""
    inputs = model.description.inputs
    path = files.join(model.uri, BACKGROUND)
    if not files.exists(path):
        reason = f"it has no {BACKGROUND}, being of an earlier release or very wide"
        return _summarise(_training_data(model, reason), inputs, record.categories_of(model) or {})

    stored = parse_document(_Stored, files.read(path), path)
    try:
        return {input.name: _as_tensor(stored.inputs[input.name], input) for input in inputs}
    except (KeyError, TypeError, ValueError):
        raise InputError(f"{path} does not fit the model's inputs; restore it from the model's export") from None


def train_rows_of(model: Model, rows: int) -> dict[str, Array]:
    """A seeded sample of real rows, which stays in memory."""
    return _sample(_training_data(model, "of `explain.background: train`"), model.description.inputs, rows)


def _summarise(dataset: Dataset, inputs: Sequence[Input], known: Mapping[str, Categories]) -> dict[str, Array]:
    affordable = max(_LEAST_SAMPLED_ROWS, _MOST_SAMPLED_CELLS // cells_per_row(inputs))
    return made_up_rows(_sample(dataset, inputs, min(_MOST_SAMPLED_ROWS, affordable)), inputs, known)


def _training_data(model: Model, reason: str) -> Dataset:
    artifact = record.training_artifact(model)
    if artifact is None:
        ingest = model.description.lineage["ingest"]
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


def _as_tensor(values: list[object], input: Input) -> Array:
    shape = (ROWS, *input.shape)
    if input.dtype == "string":
        return np.array(values, object).reshape(shape)
    numbers = np.array(values, float).reshape(shape)
    return np.where(np.abs(numbers) < LARGEST, numbers, np.nan)
