"""Iceberg's deletes by position: Parquet files of row numbers, and from format version 3 deletion vectors."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyiceberg.table.deletion_vector import deletion_vectors_from_puffin_file
from pyiceberg.table.puffin import PuffinFile

from shardline.errors import InputError
from shardline.formats.parquet import reader as parquet
from shardline.lakehouse.messages import LONGEST_CAUSE, one_line
from shardline.source_files.file import SourceFile
from shardline.store import files


@dataclass(frozen=True)
class PositionDeletes:
    data_file: str
    """As the table's metadata spells it, and so as the delete files do."""
    parquet_files: tuple[tuple[str, int], ...]
    """The URI and size of each. They may also hold deletes of other data files, as may the Puffin files."""
    puffin_files: tuple[str, ...]

    @property
    def count(self) -> None:
        return None

    def positions(self) -> NDArray[np.int64]:
        parts = [np.empty(0, np.int64)]
        for uri, size in self.parquet_files:
            parts += self._from_parquet(SourceFile(uri, size, stamp="", tagged=False))
        for uri in self.puffin_files:
            parts += self._from_puffin(uri)
        return np.unique(np.concatenate(parts))

    def _from_parquet(self, file: SourceFile) -> list[NDArray[np.int64]]:
        parts = []
        with parquet.opened(file) as deletes:
            for rows in deletes.iter_batches(columns=["file_path", "pos"], use_threads=False):
                is_ours = pc.equal(rows["file_path"].cast(pa.string()), self.data_file)
                parts.append(rows["pos"].filter(is_ours).to_numpy())
        return parts

    def _from_puffin(self, uri: str) -> list[NDArray[np.int64]]:
        try:
            vectors = deletion_vectors_from_puffin_file(PuffinFile(files.read(uri)))
        except (ValueError, IndexError) as error:
            raise InputError(f"{uri} is not a readable Puffin file: {one_line(error)[:LONGEST_CAUSE]}") from None
        return [vector.to_vector().to_numpy() for vector in vectors if vector.referenced_data_file == self.data_file]
