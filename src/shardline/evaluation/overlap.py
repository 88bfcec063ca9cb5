"""Finding the test rows that the published model was trained on, which would flatter it."""

from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa

from shardline.compute.beam import Beam
from shardline.compute.dataset import Chunk, Dataset
from shardline.spec.split import SplitSettings
from shardline.store import files
from shardline.store.artifact import Artifact
from shardline.store.details import JoinDetails
from shardline.tables import row_hash
from shardline.tensors.backends.arrow import Array


def split_alike(old: Artifact, new: Artifact) -> bool:
    """Whether both were split by one hash at the same shares, so that no row can have changed its split."""
    old_split = SplitSettings(**old.manifest.settings["split"])
    new_split = SplitSettings(**new.manifest.settings["split"])
    if old_split.column or old_split.time or old_split != new_split:
        return False
    if new_split.key:
        return True
    # With no key, the hash is of all the source's columns.
    return source_columns(old) == source_columns(new)


def source_columns(rows: Artifact) -> set[str]:
    """The columns of ingest's artifact or of join's, without the joined ones. A row stays itself when those change."""
    details = rows.manifest.details_as(JoinDetails)
    joined = {column for join in details.joins.values() for column in join.columns}
    return details.columns.keys() - joined


def seen_in_training(old: Dataset, columns: list[str], hashes: Array, beam: Beam) -> Array:
    """Which of the rows with these hashes of `columns` are in the train or the validation split of `old`."""
    distinct = np.unique(hashes)
    hashes_uri = files.join(beam.scratch, "hashes")
    files.write(hashes_uri, distinct.tobytes())
    chunks = [*old.chunks("train"), *old.chunks("validation")]
    places_by_chunk = beam.map("finding trained rows", chunks, partial(_in_chunk, hashes_uri, old.columns(columns)))
    seen = distinct[list(chain.from_iterable(places_by_chunk))]
    return np.isin(hashes, seen)


def _in_chunk(hashes_uri: str, columns: pa.Schema, chunk: Chunk) -> list[int]:
    """The places of those of the stored hashes that a row of the chunk has."""
    hashes = np.frombuffer(files.read(hashes_uri), np.uint64)
    return np.flatnonzero(np.isin(hashes, row_hash.of_row(chunk.read(columns)))).tolist()
