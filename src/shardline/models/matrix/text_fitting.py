"""Fitting one linear model on all the text features of a matrix, and filling in their columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from shardline import progress
from shardline.models.matrix.layout import Matrix
from shardline.models.matrix.sparse_linear import SparseLinear
from shardline.models.matrix.table import Table
from shardline.models.matrix.text_scores import TextScores
from shardline.ops.shared.categories import FIRST_KNOWN_ID
from shardline.shards.loading import Shards
from shardline.tasks.label import Field
from shardline.tensors.backends.arrow import Array

_FOLDS = 5
_ROWS_AT_ONCE = 1024
# Keeps an export under about 20 MB for each text. With many classes, the rarest terms then get no weights.
_MOST_WEIGHTS = 5_000_000


@dataclass(frozen=True)
class _TfIdf:
    """One text feature's rows."""

    ids: Array
    """The term of each column."""
    idf: Array
    values: sparse.csr_array


def with_text_scores(
    matrix: Matrix,
    table: Table,
    shards: Shards,
    seed: int,
    splits: Sequence[str] = ("train",),
    folds: Array | None = None,
) -> tuple[Matrix, Table]:
    """The matrix with its texts' model fitted, and the table with their columns filled in. Without text, both as given.

    `table` holds the rows of `splits`, as `Matrix.read` gave them. A row's scores come from a model that has not seen
    the rows of its fold, so they are as good as those of a new row. By default the folds keep each group together.
    """
    fields = [part.field for part in matrix.parts if part.text]
    if not fields:
        return matrix, table
    progress.update("weighing the words")
    places = matrix.text_places
    texts = [_tf_idf(_term_counts(shards, splits, field), _MOST_WEIGHTS // len(places[0])) for field in fields]
    if folds is None:
        folds = _random_folds(table, seed)
    model = SparseLinear.fit([text.values for text in texts], table, folds, seed)

    bias = model.bias / len(texts)
    values = table.values.copy()
    fitted = {}
    for number, text in enumerate(texts):
        values[:, places[number]] = model.held_out[number] + bias
        fitted[fields[number].name] = TextScores.of(text.ids, text.idf, model.weights[number], bias)
    parts = tuple(part.model_copy(update={"text": fitted.get(part.field.name)}) for part in matrix.parts)
    return matrix.model_copy(update={"parts": parts}), replace(table, values=values)


def _term_counts(shards: Shards, splits: Sequence[str], field: Field) -> sparse.csr_array:
    """How often each row has each known term. Unknown words are left out: new rows have more than train rows do."""
    counts = []
    for split in splits:
        for block in shards.blocks(split, _ROWS_AT_ONCE) if shards.rows[split] else ():
            ids = block.rows[field.name].reshape(-1, field.width)
            rows, places = np.nonzero(ids >= FIRST_KNOWN_ID)
            cells = (rows.astype(np.int32), ids[rows, places].astype(np.int32))  # liblinear takes no wider indices.
            counts.append(sparse.csr_array((np.ones(len(rows)), cells), shape=(len(ids), field.size)))
    return sparse.vstack(counts, format="csr")


def _tf_idf(counts: sparse.csr_array, most_terms: int) -> _TfIdf:
    """Of the commonest terms, with scikit-learn's smoothed IDF.

    A term that a row repeats adds to its norm once for each time, and not by the square. So an export needs only sums.
    """
    rows_with_term = np.bincount(counts.indices, minlength=counts.shape[1])
    kept = min(most_terms, max(1, np.count_nonzero(rows_with_term)))
    ids = np.sort(np.argsort(-rows_with_term, kind="stable")[:kept])
    idf = 1 + np.log((1 + counts.shape[0]) / (1 + rows_with_term[ids]))
    idf[rows_with_term[ids] == 0] = 0
    counts = counts[:, ids]
    norms = np.sqrt(np.maximum(counts @ idf**2, 1))
    return _TfIdf(ids, idf, sparse.csr_array(counts * idf / norms[:, None]))


def _random_folds(table: Table, seed: int) -> Array:
    units = np.arange(len(table)) if table.kept_together is None else table.kept_together
    distinct, unit_of_row = np.unique(units, return_inverse=True)
    if len(distinct) < _FOLDS:
        unit_of_row = np.arange(len(table))
    fold_of_unit = np.random.default_rng(seed).permutation(unit_of_row.max() + 1) % _FOLDS
    folds: Array = fold_of_unit[unit_of_row]
    return folds
