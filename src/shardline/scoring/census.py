"""Counting the values that a model cannot use, and telling how a batch compares with training in that."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from shardline.compute import arrays
from shardline.export.description import RawColumn
from shardline.scoring.categories import Categories
from shardline.tensors import inputs
from shardline.tensors.backends.arrow import Array, Text
from shardline.tensors.inputs import Input

_EXAMPLES = 3
_LONGEST_EXAMPLE = 40
_MOST_LINES = 10
_NOTABLE_SHARE = 0.01
_DEVIATIONS = 3
"""A count within this many standard deviations of the usual one may be chance."""


class Census(BaseModel):
    """Counts of one input's values. Each item of a list is a value."""

    values: int = 0
    missing: int = 0
    unknown: int = 0
    respelled: int = 0
    unknown_examples: dict[str, int] = {}
    """The most frequent, with their counts in the chunks where they were so."""
    respelled_example: tuple[str, str] | None = None
    """As the batch has it, and as the model knows it."""

    @classmethod
    def total(cls, parts: Iterable[Self]) -> Self:
        total = cls()
        examples: Counter[str] = Counter()
        for part in parts:
            total.values += part.values
            total.missing += part.missing
            total.unknown += part.unknown
            total.respelled += part.respelled
            total.respelled_example = total.respelled_example or part.respelled_example
            examples.update(part.unknown_examples)
        total.unknown_examples = dict(examples.most_common(_EXAMPLES))
        return total


def totals(columns: Iterable[str], parts: Sequence[Mapping[str, Census]]) -> dict[str, Census]:
    """Each column's counts over all parts of a batch."""
    return {column: Census.total(part[column] for part in parts) for column in columns}


def count(table: pa.Table, input: Input, known: Categories | None) -> Census:
    """The counts of an input as it is spelled."""
    _, census = take(table, input, known, respell=False)
    return census


def take(table: pa.Table, input: Input, known: Categories | None, respell: bool) -> tuple[Array | Text, Census]:
    """The input's tensor, with its categories spelled as the model knows them, and the counts of it."""
    tensor = inputs.tensor(table, input)
    if isinstance(tensor, Text):
        tensor, census = _of_text(tensor, known, respell)
    else:
        usable = np.abs(tensor) < inputs.LARGEST
        census = Census(values=tensor.size, missing=tensor.size - int(usable.sum()))
    if input.padded:  # Padding looks like missing items.
        census.values -= census.missing
        census.missing = 0
    return tensor, census


def are_unknown(texts: pa.Array, known: Categories) -> Array:
    """Which texts are neither missing nor among the known categories."""
    return ~known.holds(texts) & arrays.mask(pc.not_equal(texts, ""))


def _of_text(text: Text, known: Categories | None, respell: bool) -> tuple[Text, Census]:
    entries = text.dictionary
    counts = np.bincount(text.codes.ravel(), minlength=len(entries))
    is_missing = arrays.mask(pc.equal(entries, ""))
    census = Census(values=text.codes.size, missing=int(counts[is_missing].sum()))
    if known is None:
        return text, census

    is_unknown = are_unknown(entries, known) & (counts > 0)
    if respell:
        places = np.flatnonzero(is_unknown)
        meant = known.meant_by(entries.take(places))
        matched = places[arrays.is_valid(meant)]
        if len(matched):
            census.respelled = int(counts[matched].sum())
            census.respelled_example = (entries[matched[0]].as_py(), meant.drop_null()[0].as_py())
            is_unknown[matched] = False
            is_matched = np.zeros(len(entries), bool)
            is_matched[matched] = True
            entries = pc.replace_with_mask(entries, pa.array(is_matched), meant.drop_null())

    unknown = np.flatnonzero(is_unknown)
    census.unknown = int(counts[unknown].sum())
    for place in unknown[np.argsort(-counts[unknown], kind="stable")[:_EXAMPLES]]:
        census.unknown_examples[entries[place].as_py()[:_LONGEST_EXAMPLE]] = int(counts[place])
    return Text(text.codes, entries), census


def remarks(
    censuses: Mapping[str, Census], trained: Mapping[str, RawColumn], explained: Mapping[str, float]
) -> tuple[list[str], list[str]]:
    """Notices, and warnings of what is clearly more frequent than it was in training.

    `explained` has, for some columns, the share of the values whose absence is told of elsewhere.
    """
    notices: list[str] = []
    warnings: list[str] = []
    for name, census in censuses.items():
        column = trained[name]
        if census.respelled_example:
            given, known = census.respelled_example
            notices.append(
                f"column {name!r}: {_share(census.respelled, census)} were matched to the model's spelling, like "
                f"{given!a} to {known!a}; list the column in `literal` to take them as they are"
            )
        if census.unknown:
            examples = ", ".join(map(repr, census.unknown_examples))
            text = f"column {name!r}: {_share(census.unknown, census)} are unknown to the model, like {examples}"
            text += _in_training(column.unknown)
            if is_more(census.unknown, census.values, column.unknown):
                warnings.append(text)
            else:
                notices.append(text)
        unexplained = census.missing - round(explained.get(name, 0) * census.values)
        if is_more(unexplained, census.values, column.missing):
            text = f"column {name!r}: {_share(census.missing, census)} are missing"
            if column.missing is None:
                notices.append(text)
            else:
                warnings.append(text + _in_training(column.missing))
    return _shortened(notices), _shortened(warnings)


def is_more(count: int, total: int, usual_share: float | None) -> bool:
    """Whether a count is too far above its usual share to be chance, and far enough to matter.

    The usual share is None for a model that does not record it.
    """
    if usual_share is None:
        return count > _NOTABLE_SHARE * total
    if not usual_share:
        return count > 0
    expected = usual_share * total
    chance = _DEVIATIONS * math.sqrt(expected * (1 - usual_share))
    slight = max(min(expected, total - expected) / 4, _NOTABLE_SHARE * total)
    return count > expected + chance + slight


def _share(count: int, census: Census) -> str:
    return f"{count:,} of {census.values:,} values ({_percent(count / census.values)})"


def _in_training(share: float | None) -> str:
    if share is None:
        return ""
    return f"; in training {_percent(share) if share else 'none'} were"


def _percent(share: float) -> str:
    return f"{share:.1%}" if share >= 0.0005 else "under 0.1%"


def _shortened(lines: list[str]) -> list[str]:
    if len(lines) <= _MOST_LINES:
        return lines
    return [*lines[:_MOST_LINES], f"and {len(lines) - _MOST_LINES:,} more such findings in other columns"]
