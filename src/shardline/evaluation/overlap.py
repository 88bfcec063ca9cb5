"""Finding the test rows that the published model was trained on, which would flatter it."""

from functools import partial

import numpy as np
import pyarrow as pa

from shardline.compute.beam import Beam
from shardline.compute.dataset import Chunk, Dataset
from shardline.spec.split import SplitSettings
from shardline.store import files
from shardline.store.artifact import Artifact
from shardline.tables import row_hash
from shardline.tensors.backends.arrow import Array


def split_alike(old: Artifact, new: Artifact) -> bool:
    """Whether both were split by one hash at the same shares, so that no row can have changed its split."""
    before, now = (SplitSettings(**artifact.manifest.settings["split"]) for artifact in (old, new))
    if before.column or before.time or before != now:
        return False
    return bool(now.key) or old.manifest.details["columns"].keys() == new.manifest.details["columns"].keys()


def seen_in_training(old: Dataset, columns: list[str], hashes: Array, beam: Beam) -> Array:
    """Which of the rows with these hashes of `columns` are in the train or the validation split of `old`."""
    wanted, distinct = files.join(beam.scratch, "hashes"), np.unique(hashes)
    files.write(wanted, distinct.tobytes())
    chunks = [*old.chunks("train"), *old.chunks("validation")]
    found = beam.map("finding trained rows", chunks, partial(_among, wanted, old.columns(columns)))
    return np.isin(hashes, distinct[[place for places in found for place in places]])


def _among(wanted: str, columns: pa.Schema, chunk: Chunk) -> list[int]:
    hashes = np.frombuffer(files.read(wanted), np.uint64)
    return np.flatnonzero(np.isin(hashes, row_hash.of_row(chunk.read(columns)))).tolist()
