"""An exported model, opened to score raw rows."""

import tempfile
import threading
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import pyarrow as pa

from shardline.errors import InputError, ShardlineError
from shardline.export.description import DESCRIPTION, Description
from shardline.export.formats import FORMATS, Scorer
from shardline.spec.formats import IN_TENSORFLOW
from shardline.store import files
from shardline.store.documents import read_document
from shardline.tensors import inputs
from shardline.tensors.backends.arrow import Array, Text
from shardline.tensors.inputs import Input

_CELLS_PER_CALL = 200_000
# An ensemble's layers take tens of kilobytes a row, however few its inputs are.
_MOST_ROWS_PER_CALL = 8192
SAVED_MODEL_PARTS = ("saved_model.pb", "fingerprint.pb", "variables", "assets")
_loading = threading.Lock()


def raw_tensors(table: pa.Table, wanted: Iterable[Input]) -> dict[str, Array]:
    """Raw rows as the exports take them."""
    return {input.name: as_array(inputs.tensor(table, input)) for input in wanted}


def as_array(tensor: Array | Text) -> Array:
    return tensor.to_numpy() if isinstance(tensor, Text) else tensor


@dataclass(frozen=True)
class Model:
    """Small enough to send to a worker, which loads the model itself once."""

    uri: str
    description: Description
    format: str

    @classmethod
    def open(cls, uri: str) -> "Model":
        described = read_document(Description, uri, DESCRIPTION, "an exported model")
        return cls(uri, described, next(name for name in FORMATS if name in described.formats))

    @property
    def needs_tensorflow(self) -> bool:
        return self.format in IN_TENSORFLOW

    def score(self, table: pa.Table) -> Iterator[dict[str, Array]]:
        """The outputs, a slice of rows at a time."""
        return self.score_tensors(raw_tensors(table, self.description.inputs), len(table))

    def score_tensors(self, tensors: Mapping[str, Array], rows: int) -> Iterator[dict[str, Array]]:
        described = self.description
        with _loading:
            scorer = _load(self.uri, described.formats[self.format], self.format, described.created)
        cells = sum(int(np.prod(input.shape)) for input in described.inputs)
        step = min(_MOST_ROWS_PER_CALL, max(16, _CELLS_PER_CALL // cells))
        for start in range(0, rows, step):
            yield scorer({name: values[start : start + step] for name, values in tensors.items()})


def _belongs(name: str, path: str) -> bool:
    """A published version has the SavedModel at its top, beside the other formats."""
    return name.partition("/")[0] in (SAVED_MODEL_PARTS if path == "." else (path,))


@lru_cache(maxsize=2)
def _load(uri: str, path: str, format: str, created: str) -> Scorer:
    if folder := files.local_path(uri):
        return _load_local(folder / path, format, uri)
    with tempfile.TemporaryDirectory(prefix="shardline-") as scratch:
        for name in files.sizes(uri):
            if _belongs(name, path):
                files.copy(files.join(uri, name), files.join(scratch, name))
        return _load_local(Path(scratch, path), format, uri)


def _load_local(path: Path, format: str, uri: str) -> Scorer:
    try:
        return FORMATS[format].load(path)
    except (ShardlineError, ImportError, MemoryError):
        raise
    except Exception as error:  # Each runtime has errors of its own, with no common base.
        cause = " ".join(str(error).split())[:200]
        raise InputError(
            f"the {format} model in {uri} cannot be loaded ({cause}); restore it, or use another"
        ) from None
