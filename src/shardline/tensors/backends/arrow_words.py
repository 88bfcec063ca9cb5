"""`split_words` in Arrow. `tensors.words` gives the rules."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardline.tensors.words import Cut


def split(texts: pa.Array, cuts: Sequence[Cut], length: int) -> tuple[NDArray[Any], pa.Array]:
    """The place of each text's words among the distinct words, as `[texts, length]`, and those. The last is ""."""
    pieces = texts.cast(pa.binary())
    rows = np.arange(len(texts))
    for cut in cuts:
        pieces, rows = _apply(cut, pieces, rows, length)
    words = pieces.cast(pa.string()).dictionary_encode()
    codes = np.full((len(texts), length), len(words.dictionary), np.int32)
    codes[rows, places_in_rows(rows)] = words.indices.to_numpy()
    return codes, pa.concat_arrays([words.dictionary, pa.array([""])])


def places_in_rows(rows: NDArray[Any]) -> NDArray[Any]:
    """Each item's place in its row, given the ascending row of each."""
    sizes = np.bincount(rows)
    starts = np.cumsum(sizes) - sizes
    places: NDArray[Any] = np.arange(len(rows)) - starts[rows]
    return places


def _apply(cut: Cut, pieces: pa.Array, rows: NDArray[Any], length: int) -> tuple[pa.Array, NDArray[Any]]:
    lists = pc.split_pattern(pieces, cut.delimiter, max_splits=cut.most)
    parts = lists.flatten()
    parents = pc.list_parent_indices(lists).to_numpy()
    if cut.prefix and len(parts) > len(pieces):
        follows_delimiter = np.diff(parents, prepend=-1) == 0
        prefixed = pc.binary_replace_slice(parts.filter(follows_delimiter), 0, 0, cut.prefix)
        parts = pc.replace_with_mask(parts, follows_delimiter, prefixed)
    filled = np.flatnonzero(pc.binary_length(parts).to_numpy())
    filled_rows = rows[parents[filled]]
    is_kept = places_in_rows(filled_rows) < length
    return parts.take(filled[is_kept]), filled_rows[is_kept]
