"""Profiling a batch by the pass that profiles training rows, with its categories as the model took them."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from shardline.compute import arrays
from shardline.compute.beam import Beam
from shardline.compute.dataset import Chunk, Dataset
from shardline.export.model import Model
from shardline.scoring import record
from shardline.sources.reader import ALL
from shardline.validation.profile import Profile
from shardline.validation.profiling import profile


def profile_of(rows: Dataset, model: Model, respelled: Sequence[str], clock: str | None, beam: Beam) -> Profile:
    """Of the model's inputs and the clock. In the columns that were `respelled`, 7 may stand for the model's 007."""
    names = model.description.input_columns
    columns = rows.columns([*names, clock] if clock else names)
    return profile(_AsTrainSplit(rows, columns, model, tuple(respelled)), None, beam, None, clock).profile


@dataclass(frozen=True)
class _RespelledChunk(Chunk):
    model: Model
    respelled: tuple[str, ...]

    def read(self, columns: pa.Schema) -> pa.Table:
        table = super().read(columns)
        categories = record.categories_of(self.model) or {}
        for name in self.respelled:
            if arrays.is_text(table[name].type):
                texts = categories[name].respelled(arrays.decoded(table[name]))
                table = table.set_column(table.schema.get_field_index(name), name, arrays.encoded(texts))
        return table


class _AsTrainSplit(Dataset):
    """Some columns of a batch as a train split, which is the one that a profile samples. The other splits are empty."""

    def __init__(self, rows: Dataset, columns: pa.Schema, model: Model, respelled: tuple[str, ...]) -> None:
        self.schema = columns
        self._rows = rows
        self._model = model
        self._respelled = respelled

    def parts(self, split: str) -> list[Chunk]:
        parts = self._rows.parts(ALL if split == "train" else split)
        return [
            _RespelledChunk(part.artifact, split, part.groups, part.first_row, part.rows, self._model, self._respelled)
            for part in parts
        ]

    def identity_of(self, chunk: Chunk) -> list[tuple[str, int]]:
        return self._rows.identity_of(chunk)
