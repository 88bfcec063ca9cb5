"""An exported model, opened to score raw rows."""

import tempfile
import threading
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import pyarrow as pa

from shardline.errors import InputError, ShardlineError
from shardline.export.base import EXPORT_FORMATS, BatchFormat, Scorer, format_named
from shardline.export.description import DESCRIPTION, Description
from shardline.spec.export import SCORING_FORMATS, can_score
from shardline.store import files
from shardline.store.documents import read_document
from shardline.tensors import inputs
from shardline.tensors.backends.arrow import Array, Text
from shardline.tensors.inputs import Input

SAVED_MODEL_PARTS = ("saved_model.pb", "fingerprint.pb", "variables", "assets")

_CELLS_PER_CALL = 200_000
_LEAST_ROWS_PER_CALL = 16
# An ensemble's layers take tens of kilobytes a row, however few its inputs are.
_MOST_ROWS_PER_CALL = 8192
_LONGEST_CAUSE = 200
_NAMING_A_MODEL = "give the folder that a run printed, or the pipeline's name below `publish.uri`, as in models/NAME"
_loading = threading.Lock()


def raw_tensors(table: pa.Table, model_inputs: Iterable[Input]) -> dict[str, Array]:
    """Raw rows as the exports take them."""
    return {input.name: as_array(inputs.tensor(table, input)) for input in model_inputs}


def as_array(tensor: Array | Text) -> Array:
    return tensor.to_numpy() if isinstance(tensor, Text) else tensor


@dataclass(frozen=True)
class Model:
    """Small enough to send to a worker, which loads the model itself once."""

    uri: str
    description: Description
    format: str
    """The one that scores."""

    @classmethod
    def open(cls, uri: str) -> "Model":
        description = read_document(Description, uri, DESCRIPTION, "an exported model", _NAMING_A_MODEL)
        return cls(uri, description, _scoring_format(uri, description))

    @property
    def needs_tensorflow(self) -> bool:
        return "tensorflow" in EXPORT_FORMATS[self.format].libraries

    @cached_property
    def rows_per_call(self) -> int:
        """The most that the runtime is given at once."""
        cells = inputs.cells_per_row(self.description.inputs)
        return min(_MOST_ROWS_PER_CALL, max(_LEAST_ROWS_PER_CALL, _CELLS_PER_CALL // cells))

    def score(self, table: pa.Table) -> Iterator[dict[str, Array]]:
        """The outputs, a slice of rows at a time."""
        return self.score_tensors(raw_tensors(table, self.description.inputs), len(table))

    def score_tensors(self, tensors: Mapping[str, Array], rows: int) -> Iterator[dict[str, Array]]:
        """Like `score`, for inputs that are already made."""
        yield from self.run(self.shared_scorer(), tensors, rows)

    def shared_scorer(self, threads: int | None = None) -> Scorer:
        """The process keeps the last two that were asked for. `threads` is for each call, if the format can be told."""
        path = self.description.formats[self.format]
        with _loading:
            return _load_cached(self.uri, path, self.format, threads, self.description.created)

    def load(self) -> Scorer:
        """A runtime of the caller's own, which is in no cache and is freed when it is dropped."""
        return _load(self.uri, self.description.formats[self.format], self.format, threads=None)

    def run(self, scorer: Scorer, tensors: Mapping[str, Array], rows: int) -> Iterator[dict[str, Array]]:
        """The outputs of a loaded runtime, a slice of rows at a time."""
        step = self.rows_per_call
        for start in range(0, rows, step):
            yield scorer({name: values[start : start + step] for name, values in tensors.items()})


def _scoring_format(uri: str, description: Description) -> str:
    for name in [*SCORING_FORMATS, *description.formats]:
        if name in description.formats and name in EXPORT_FORMATS and can_score(name):
            return name
    formats = ", ".join(description.formats)
    raise InputError(f"no installed format can score raw rows with the model in {uri}, which has {formats}")


def is_part_of(file: str, path: str) -> bool:
    """Whether a file of the model's folder belongs to the format at this path."""
    if path == ".":  # A published version has the SavedModel at its top, beside the other formats.
        return file.partition("/")[0] in SAVED_MODEL_PARTS
    return file == path or file.startswith(f"{path}/")


@lru_cache(maxsize=2)
def _load_cached(uri: str, path: str, format: str, threads: int | None, created: str) -> Scorer:
    """`created` only keeps the cache from taking a newer model at the same URI for this one."""
    return _load(uri, path, format, threads)


def _load(uri: str, path: str, format: str, threads: int | None) -> Scorer:
    folder = files.local_path(uri)
    if folder:
        return _load_local(folder / path, format, threads, uri)
    with tempfile.TemporaryDirectory(prefix="shardline-") as scratch:
        for name in files.sizes(uri):
            if is_part_of(name, path):
                files.copy(files.join(uri, name), files.join(scratch, name))
        return _load_local(Path(scratch, path), format, threads, uri)


def _load_local(path: Path, format: str, threads: int | None, uri: str) -> Scorer:
    try:
        loader = format_named(format)
        if threads and isinstance(loader, BatchFormat):
            return loader.load_with_threads(path, threads)
        return loader.load(path)
    except (ShardlineError, ImportError, MemoryError):
        raise
    except Exception as error:  # Each runtime has errors of its own, with no common base.
        cause = " ".join(str(error).split())[:_LONGEST_CAUSE]
        problem = f"the {format} model in {uri} cannot be loaded ({cause}); restore it, or use another"
        raise InputError(problem) from None
