"""Describing a column from a random sample of its rows, which are in the order of the source."""

import base64
import itertools
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.compute import arrays
from shardline.compute.farmhash import fingerprint
from shardline.tasks import sets
from shardline.tensors import inputs
from shardline.tensors.backends.arrow import Array
from shardline.validation.profile import LONGEST_TEXT, Correlation, Repeats, Sample

# A column is ordered if this share of its steps go one way.
_ORDERED_SHARE = 0.9
_UNIQUE_SHARE = 0.99
_FEWEST_UNIQUE = 50
# Only the most common values are correlated, and only those that enough rows have and enough rows lack.
_MOST_VALUES = 10
_MOST_CLASSES = 3
_FEWEST_ROWS = 20


class Ranked:
    """A column as its distinct values, ascending, and each row's place among them. A missing value has place -1."""

    def __init__(self, values: pa.Array) -> None:
        self.is_text = arrays.is_text(values.type)
        if self.is_text:
            encoded = arrays.encoded(values)
            order = pc.sort_indices(encoded.dictionary).to_numpy()
            self.distinct = encoded.dictionary.take(order)
            place_by_code = np.append(np.argsort(order), -1)  # The last code is that of a missing value.
            self.places = place_by_code[arrays.codes(encoded)]
        else:
            numbers = inputs.as_numbers(values)
            present = np.abs(numbers) < inputs.LARGEST
            distinct, places = np.unique(numbers[present], return_inverse=True)
            self.distinct = pa.array(distinct)
            self.places = np.full(len(numbers), -1)
            self.places[present] = places
        self.present = self.places >= 0
        self.counts = np.bincount(self.places[self.present], minlength=len(self.distinct))

    def terms(self, most_values: int) -> dict[str | None, Array]:
        """What to correlate: under None the ranks of numbers, and under a common value whether a row has it."""
        terms: dict[str | None, Array] = {}
        outside_commonest = self.counts.sum() - self.counts.max(initial=0)
        if outside_commonest < _FEWEST_ROWS:
            return terms
        if not self.is_text:
            ranks = np.cumsum(self.counts) - self.counts / 2
            terms[None] = ranks[self.places]
        # Of two numbers, the ranks say all.
        may_be_categories = self.is_text or 2 < len(self.counts) <= _MOST_VALUES
        if may_be_categories:
            commonest = np.argsort(-self.counts, kind="stable")[:most_values]
            for place in commonest[self.counts[commonest] >= _FEWEST_ROWS]:
                terms[self._name(place)] = self.places == place
        return terms

    def _name(self, place: int) -> str:
        value = self.distinct[place].as_py()
        return str(value)[:LONGEST_TEXT] if self.is_text else f"{value:.15g}"


class Correlator:
    """Correlates columns with one label."""

    def __init__(self, label: pa.Array) -> None:
        if arrays.is_list(label.type):
            self.labelled = arrays.is_valid(label)
            self._terms = _terms_of_sets(label)
        else:
            ranked = Ranked(label)
            self.labelled = ranked.present
            self._terms = ranked.terms(_MOST_CLASSES)

    def of(self, column: Ranked) -> list[Correlation]:
        rows = column.present & self.labelled
        terms = column.terms(_MOST_VALUES)
        if not terms or not self._terms or rows.sum() < 2 * _FEWEST_ROWS:
            return []
        coefficients = _standardised(terms, rows) @ _standardised(self._terms, rows).T
        pairs = itertools.product(terms, self._terms)
        return [
            Correlation(value=value, label_value=label_value, coefficient=round(coefficient, 3))
            for (value, label_value), coefficient in zip(pairs, coefficients.ravel().tolist(), strict=True)
        ]


def _terms_of_sets(lists: pa.Array) -> dict[str | None, Array]:
    """Under each of the commonest classes, whether a row has it."""
    terms: dict[str | None, Array] = {}
    for name, has_class in sets.commonest_as_labels(lists, _MOST_CLASSES).items():
        for ranks in Ranked(has_class).terms(_MOST_CLASSES).values():
            terms[name[:LONGEST_TEXT]] = ranks
    return terms


def describe(values: pa.Array, correlator: Correlator) -> Sample:
    ranked = Ranked(values)
    steps = np.diff(ranked.places[ranked.present])
    rises = int((steps > 0).sum())
    falls = int((steps < 0).sum())
    repeated = repeats(ranked.counts)
    discrete = ranked.is_text or pa.types.is_integer(values.type)
    sample = Sample(
        repeats=repeated,
        unique=discrete and repeated.distinct >= max(_FEWEST_UNIQUE, _UNIQUE_SHARE * repeated.values),
        ordered=max(rises, falls) >= _ORDERED_SHARE * (rises + falls),
    )
    if discrete and repeated.values and not sample.unique:
        sample.hashes = pack(hashes(values.drop_null()))
    sample.labelled = int((ranked.present & correlator.labelled).sum())
    sample.correlations = correlator.of(ranked)
    return sample


def repeats(counts: Array) -> Repeats:
    """From how often each distinct value occurs."""
    return Repeats(
        values=int(counts.sum()),
        distinct=int((counts > 0).sum()),
        once=int((counts == 1).sum()),
        twice=int((counts == 2).sum()),
    )


def hashes(values: pa.Array) -> Array:
    """32 bits for each text or integer, none of which is missing."""
    encoded = arrays.encoded(values)
    return fingerprint(encoded.dictionary.cast(pa.string())).astype("<u4")[arrays.codes(encoded)]


def pack(hashed: Array) -> str:
    """As short text. Sorted, a value's repeats take almost no room."""
    compressed = zlib.compress(np.sort(hashed).tobytes(), zlib.Z_BEST_SPEED)
    return base64.b64encode(compressed).decode()


def unpack(packed: str) -> Array:
    return np.frombuffer(zlib.decompress(base64.b64decode(packed)), "<u4")


def _standardised(terms: dict[str | None, Array], rows: Array) -> Array:
    """A row for each term, of mean 0 and length 1. A constant term is all zeros."""
    matrix = np.array([term[rows] for term in terms.values()], float)
    matrix -= matrix.mean(axis=1, keepdims=True)
    return matrix / np.maximum(np.linalg.norm(matrix, axis=1, keepdims=True), 1e-6)
