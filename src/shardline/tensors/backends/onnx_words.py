"""`split_words` in standard ONNX operators. `tensors.words` gives the rules.

StringNormalizer is not used, since ONNX Runtime looks for a locale for it. StringSplit is always given a delimiter,
since runtimes differ in what they take for white space.
"""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from onnx import NodeProto, helper

from shardline.tensors.words import Cut

Name = str

_NEVER = np.iinfo(np.int64).max


class Nodes(Protocol):
    """What is needed of `onnx.Builder`, which imports this module."""

    nodes: list[NodeProto]

    def node(self, kind: str, *inputs: Name, output: Name | None = None, **attributes: Any) -> Name: ...

    def tensor(self, value: Any) -> Name: ...


class Splitter:
    """Adds the nodes for one column of texts. Between cuts, all pieces lie end to end, beside the row of each."""

    def __init__(self, builder: Nodes, length: int) -> None:
        self._builder = builder
        self._node = builder.node
        self._length = length
        self._zero = builder.tensor(0)
        self._one = builder.tensor(1)
        self._start = builder.tensor([0])
        self._last = builder.tensor([-1])
        self._empty = self._texts([b""])
        self._no_rows = builder.tensor(np.full(length, -1))
        self._before_end = builder.tensor([-length])

    def split(self, texts: Name, cuts: Sequence[Cut]) -> Name:
        # With one more row that always has a word, no string operator meets an empty tensor.
        pieces = self._node("Concat", texts, self._texts([b"x"]), axis=0)
        all_rows = self._node("Range", self._zero, self._node("Size", pieces), self._one)
        rows = all_rows
        for cut in cuts:
            pieces, rows = self._apply(cut, pieces, rows)
        return self._node("Slice", self._padded(pieces, rows, all_rows), self._start, self._last)

    def _apply(self, cut: Cut, pieces: Name, rows: Name) -> tuple[Name, Name]:
        node = self._node
        parts, counts = self._string_split(pieces, cut)
        is_filled = node("Not", node("Equal", parts, self._empty))
        if cut.prefix:
            is_filled = node("Or", is_filled, self._follows_delimiter(parts, counts, cut))
        cells = node("NonZero", is_filled)
        filled_rows = node("Gather", rows, node("Gather", cells, self._zero))

        # A part is among its row's first if the one `length` places before it belongs to an earlier row.
        shifted = node("Concat", self._no_rows, filled_rows, axis=0)
        is_kept = node("Less", node("Slice", shifted, self._start, self._before_end), filled_rows)
        cells = node("Compress", cells, is_kept, axis=1)
        kept = node("GatherND", parts, node("Transpose", cells))
        if cut.prefix:
            prefixes = self._texts([b""] + [cut.prefix] * cut.most)
            kept = node("StringConcat", node("Gather", prefixes, node("Gather", cells, self._one)), kept)
        return kept, node("Compress", filled_rows, is_kept, axis=0)

    def _string_split(self, pieces: Name, cut: Cut) -> tuple[Name, Name]:
        """The parts of each piece, padded with "", and how many they are."""
        parts = f"features/StringSplit_{len(self._builder.nodes)}"
        counts = f"{parts}_counts"
        attributes: dict[str, Any] = {"delimiter": cut.delimiter, "maxsplit": cut.most}
        self._builder.nodes.append(helper.make_node("StringSplit", [pieces], [parts, counts], parts, **attributes))
        return parts, counts

    def _follows_delimiter(self, parts: Name, counts: Name, cut: Cut) -> Name:
        """True for each part that is neither its piece's first nor padding."""
        node = self._node
        all_places = self._builder.tensor([_NEVER, *range(1, cut.most + 1)])
        places = node("Slice", all_places, self._start, node("Shape", parts, start=1))
        return node("Less", places, node("Unsqueeze", counts, self._last))

    def _padded(self, pieces: Name, rows: Name, all_rows: Name) -> Name:
        """The pieces as `[rows, length]`."""
        node = self._node
        zeros = node("Expand", self._zero, node("Shape", all_rows))
        ones = node("Expand", self._one, node("Shape", rows))
        sizes = node("ScatterElements", zeros, rows, ones, reduction="add")
        starts = node("CumSum", sizes, self._zero, exclusive=1)
        places = self._builder.tensor(np.arange(self._length))
        is_word = node("Less", places, node("Unsqueeze", sizes, self._last))
        sources = node("Where", is_word, node("Add", node("Unsqueeze", starts, self._last), places), self._last)
        return node("Gather", node("Concat", pieces, self._empty, axis=0), sources)

    def _texts(self, values: list[bytes]) -> Name:
        return self._builder.tensor(np.array(values, object))
