"""A few rows that are spread like a sample, and show none of its rows.

A column's values are means of equal shares of its numbers, or categories that the export lists anyway. They are put
into rows so that columns which go together in the sample still do: each row stands for a group of similar real rows,
and ranks in each column as another member of that group does.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from shardline.scoring.categories import Categories
from shardline.tensors.backends.arrow import Array
from shardline.tensors.inputs import LARGEST, Input, as_text

ROWS = 32
"""A power of two, since the groups are made by halving."""

_SEED = 0
_LEAST_ROWS_PER_MEAN = 5
_LEAST_ROWS_PER_GROUP = 20
_POWER_ITERATIONS = 20
_LARGEST_WHOLE_NUMBER = 2**53
# It has no letter and no digit, so that an op which looks for words finds none.
_STAND_IN = "\ufffd"


def made_up_rows(
    sample: Mapping[str, Array], inputs: Sequence[Input], known: Mapping[str, Categories]
) -> dict[str, Array]:
    """As the model takes them, and as the sample is. Each place of a list or a tensor counts as a column."""
    random = np.random.default_rng(_SEED)
    columns = {name: values.reshape(len(values), -1).T for name, values in sample.items()}
    ranks = {name: np.array([_ranks(values) for values in places]) for name, places in columns.items()}
    all_ranks = np.vstack(list(ranks.values())).T
    groups = _similar_rows(all_ranks, np.arange(len(all_ranks)), ROWS, random)

    made_up = {}
    for input in inputs:
        if input.dtype == "string":
            texts = np.array([_spread_texts(values) for values in columns[input.name]])
            spread = _without_unlisted(texts, columns[input.name], input, known.get(input.column))
        else:
            spread = np.array([_spread_numbers(values) for values in columns[input.name]])
        rows = _arranged(spread, ranks[input.name], groups, random).T
        if input.padded:
            rows = _with_padding_last(rows)
        made_up[input.name] = rows.reshape(ROWS, *input.shape)
    return made_up


def is_stand_in(text: str) -> bool:
    """Whether it takes the place of a text that the export does not list."""
    return text.startswith(_STAND_IN)


def has_only_stand_ins(values: Array) -> bool:
    """Whether a made-up column shows nothing of the texts that the real one held."""
    if values.dtype != object:
        return False
    texts = set(values.ravel()) - {""}
    return bool(texts) and all(is_stand_in(text) for text in texts)


def _ranks(values: Array) -> Array:
    """From 0 to 1, in the order in which the column is spread. Equal values share their middle rank."""
    if values.dtype == object:
        _, values = _by_frequency(values)
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    middles: Array = (np.cumsum(counts) - counts / 2) / len(values)
    return middles[places]


def _similar_rows(ranks: Array, rows: Array, count: int, random: np.random.Generator) -> list[Array]:
    """`count` groups of the rows, halved again and again along their first principal component.

    A group that is too small to halve is given several times.
    """
    if count == 1 or len(rows) < 2 * _LEAST_ROWS_PER_GROUP:
        return [rows] * count
    centred = ranks[rows] - ranks[rows].mean(axis=0)
    scores = random.normal(size=len(rows))
    for _ in range(_POWER_ITERATIONS):
        scores = centred @ (scores @ centred)
        scores /= np.abs(scores).max() or 1
    halves = np.array_split(rows[np.argsort(scores, kind="stable")], 2)
    return [group for half in halves for group in _similar_rows(ranks, half, count // 2, random)]


def _arranged(spread: Array, ranks: Array, groups: Sequence[Array], random: np.random.Generator) -> Array:
    """Each column's spread values, as [columns, groups], in the order of the ranks of a random row of each group."""
    members = np.stack([random.choice(group, len(spread)) for group in groups], axis=1)
    tie_breakers = random.random(members.shape)
    lowest_first = np.lexsort([tie_breakers, np.take_along_axis(ranks, members, axis=1)])
    return np.take_along_axis(spread, np.argsort(lowest_first, axis=1), axis=1)


def _by_frequency(texts: Array) -> tuple[Array, Array]:
    """The distinct texts with the commonest first, and each text's place among them."""
    encoded = pa.array(texts, pa.string()).dictionary_encode()
    distinct = encoded.dictionary.to_numpy(zero_copy_only=False)
    places = encoded.indices.to_numpy()
    commonest_first = np.argsort(-np.bincount(places), kind="stable")
    return distinct[commonest_first], np.argsort(commonest_first)[places]


def _spread_numbers(numbers: Array) -> Array:
    """The means of equal shares of the sorted numbers, so that the column keeps its mean; then its share of NaN."""
    present = np.sort(numbers[np.abs(numbers) < LARGEST])
    spread = np.full(ROWS, np.nan)
    filled = round(ROWS * len(present) / len(numbers))
    count = min(filled, len(present) // _LEAST_ROWS_PER_MEAN)
    if not count:
        return spread
    shares = np.split(present, np.arange(1, count) * len(present) // count)
    # Measured from its least value, a share of equal numbers has exactly that number for its mean.
    means = np.array([share[0] + (share - share[0]).mean() for share in shares])
    spread[:filled] = _evenly_spaced(_on_grid_of(present, means), filled)
    return spread


def _on_grid_of(numbers: Array, means: Array) -> Array:
    """Rounded to the step between whole numbers, so that a count stays whole, and a date stays at midnight."""
    are_whole = (numbers == np.round(numbers)) & (np.abs(numbers) < _LARGEST_WHOLE_NUMBER)
    if not are_whole.all():
        return means
    step = np.gcd.reduce(numbers.astype(np.int64)) or 1
    rounded: Array = np.round(means / step) * step
    return rounded


def _spread_texts(texts: Array) -> Array:
    """Each text about as often as its share. The commonest come first, so that the rare ones get their joint share."""
    distinct, places = _by_frequency(texts)
    return _evenly_spaced(distinct[np.sort(places)], ROWS)


def _without_unlisted(spread: Array, sample: Array, input: Input, known: Categories | None) -> Array:
    """With a stand-in for each text that the export does not list, such as prose, a hashed key or a rare name."""
    is_unlisted = _is_unlisted(spread, known)
    count = int(is_unlisted.sum())
    if not count:
        return spread
    replaced = spread.copy()
    if input.element == "text":
        # They differ, so that a hashed column does not fall into a single bucket.
        replaced[is_unlisted] = [_STAND_IN * (place % ROWS + 1) for place in range(count)]
    else:  # Numbers that are categories. Another feature may parse them.
        means = _spread_numbers(sample[_is_unlisted(sample, known)].astype(float))
        replaced[is_unlisted] = as_text(pa.array(_evenly_spaced(means, count))).to_numpy()
    return replaced


def _is_unlisted(texts: Array, known: Categories | None) -> Array:
    is_unlisted: Array = texts != ""
    if known:
        is_unlisted &= ~known.holds(pa.array(texts.ravel(), pa.string())).reshape(texts.shape)
    return is_unlisted


def _evenly_spaced(values: Array, count: int) -> Array:
    """The middles of so many equal shares."""
    middles = (np.arange(count) + 0.5) * len(values) / count
    chosen: Array = values[middles.astype(int)]
    return chosen


def _with_padding_last(lists: Array) -> Array:
    is_padding = lists == "" if lists.dtype == object else np.isnan(lists)
    return np.take_along_axis(lists, np.argsort(is_padding, axis=1, kind="stable"), axis=1)
