"""Refusing a Parquet file that would unpack to far more than its size, before its rows are read."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from shardline.compute import arrays
from shardline.source_files.file import SourceFile
from shardline.tables import limits

_BYTES_PER_ITEM = 4
_BUFFER = 2**20
_CODES_PER_BATCH = 2**12


def check_footer(file: SourceFile, metadata: pq.FileMetaData) -> None:
    """Refuse a file by the sizes that it declares. The items of lists count too: a run of them packs to nothing."""
    limits.check_rows(file, file.size, metadata.num_rows)
    list_leaves = [index for index, leaf in enumerate(metadata.schema) if leaf.max_repetition_level]
    unpacked = 0
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        items = sum(max(0, group.column(index).num_values - group.num_rows) for index in list_leaves)
        unpacked += max(group.total_byte_size, _BYTES_PER_ITEM * items)
    limits.check_unpacked(file, file.size, unpacked)


def check_dictionaries(file: SourceFile, metadata: pq.FileMetaData, groups: Sequence[int]) -> None:
    """Refuse row groups that repeat a long text too often. A dictionary stores it once, and no footer shows that."""
    text_leaves = [index for index, leaf in enumerate(metadata.schema) if leaf.physical_type == "BYTE_ARRAY"]
    allowed = limits.most_unpacked(file.size)
    for group in groups:
        row_group = metadata.row_group(group)
        for index in text_leaves:
            chunk = row_group.column(index)
            if chunk.num_values * _dictionary_size(chunk) > allowed:
                _check_repeats(file, metadata, group, index)


def _dictionary_size(chunk: pq.ColumnChunkMetaData) -> int:
    """About the most that its dictionary unpacks to, if its other pages unpack to no less than their size."""
    if not any("DICTIONARY" in encoding for encoding in chunk.encodings):
        return 0
    if not chunk.dictionary_page_offset:
        return int(chunk.total_uncompressed_size)
    packed = chunk.data_page_offset - chunk.dictionary_page_offset
    return int(packed + max(0, chunk.total_uncompressed_size - chunk.total_compressed_size))


def _check_repeats(file: SourceFile, metadata: pq.FileMetaData, group: int, index: int) -> None:
    """Add up the column's texts by reading it as codes. Most often the dictionary's longest text shows it safe."""
    chunk = metadata.row_group(group).column(index)
    unpacked = 0
    with file.open_seekable() as stream:
        parquet = pq.ParquetFile(
            stream, metadata=metadata, read_dictionary=[chunk.path_in_schema], buffer_size=_BUFFER, pre_buffer=False
        )
        for batch in parquet.reader.iter_batches(_CODES_PER_BATCH, [group], [index], use_threads=False):
            (codes,) = arrays.leaves(batch.column(0))
            if not pa.types.is_dictionary(codes.type):
                return  # Decimals are stored as bytes too.
            lengths = pc.binary_length(codes.dictionary)
            longest = pc.max(lengths).as_py()
            if longest is not None and longest * chunk.num_values <= limits.most_unpacked(file.size):
                return
            unpacked += pc.sum(lengths.take(codes.indices), min_count=0).as_py()
            limits.check_unpacked(file, file.size, unpacked)
