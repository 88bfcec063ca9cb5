"""The rows that an ensemble learns from: the train and validation splits together, with their derived columns."""

from dataclasses import dataclass, replace

import numpy as np
import tenacity

from shardline import progress
from shardline.errors import ShardlineError
from shardline.models.ensemble.columns import COMBINATIONS, COUNTS, MATRIX, MEANS, DerivedColumns, Selection, design
from shardline.models.ensemble.columns.codes import Codes
from shardline.models.ensemble.columns.counts import Counts
from shardline.models.ensemble.columns.means import FoldSums
from shardline.models.ensemble.columns.screening import numeric_targets
from shardline.models.ensemble.folds import assign_folds, has_keys_or_times
from shardline.models.ensemble.settings import EnsembleSettings
from shardline.models.gbdt.text_start import TextStart
from shardline.models.matrix.layout import Matrix
from shardline.models.matrix.table import Table
from shardline.models.matrix.text_fitting import with_text_scores
from shardline.shards.loading import Shards
from shardline.store import files
from shardline.tensors.backends.arrow import Array
from shardline.training.assignment import Assignment
from shardline.training.npz import UNPACK_ERRORS
from shardline.training.weighting import Weighting

_SPLITS = ("train", "validation")
_SHARED_COLUMNS = "columns.npz"
_SECONDS_TO_WRITE = 5


@dataclass(frozen=True)
class Fold:
    """What one model is fitted on."""

    learnt: Table
    held_out: Table
    categories: dict[int, int]
    """The place of each column that holds ids, and how many ids it has."""
    first_statistic: int
    """The columns from this place on are the counts and means of codes."""
    text_start: TextStart
    """What a model's total is added to."""


@dataclass(frozen=True)
class Extras:
    """The derived columns that a trial may do without. All trials read the statistics of large categories."""

    combinations: bool
    repeats: bool
    """The statistics of numbers whose values repeat."""
    crosses: bool


class Rows:
    def __init__(self, assignment: Assignment) -> None:
        progress.update("reading the shards")
        shards = Shards(assignment.shards)
        settings = assignment.settings
        matrix = Matrix.in_recipe(assignment.recipe)
        table = _pooled(matrix, shards, assignment.weighting)
        self.train_rows = shards.rows["train"]
        self.fold_count = settings.part(EnsembleSettings).folds
        self.folds = assign_folds(table, self.fold_count, settings.seed)
        self.matrix, self.table = with_text_scores(matrix, table, shards, settings.seed, _SPLITS, self.folds)
        self._categories = {place: int(self.table.values[:, place].max()) + 1 for place in self.matrix.categorical}
        self._text_start = TextStart(self.matrix, self.table.label)

        progress.update("deriving columns")
        self._targets = numeric_targets(self.table)
        self.derived, slots, self._sums = self._derive(files.join(assignment.folder, _SHARED_COLUMNS))
        self._fixed_blocks = {
            MATRIX: self.table.values,
            COMBINATIONS: self.derived.combinations.apply(self.table.values),
            COUNTS: self.derived.counts.of_other_rows(slots, self.folds if has_keys_or_times(self.table) else None),
        }

    @property
    def available(self) -> Extras:
        """Which kinds of derived column these rows have any of."""
        codes = self.derived.codes
        repeats = any(self._is_repeat(place) for place in codes.places.tolist())
        return Extras(len(self.derived.combinations) > 0, repeats, len(codes.crosses) > 0)

    def selection(self, extras: Extras) -> Selection:
        codes = self._codes(extras)
        selection = {
            MATRIX: list(range(self.table.values.shape[1])),
            COMBINATIONS: list(range(len(self.derived.combinations))) if extras.combinations else [],
            COUNTS: self.derived.counts.places(codes),
            MEANS: self.derived.means.places(codes),
        }
        return {block: places for block, places in selection.items() if places}

    def fold(self, number: int, extras: Extras, most_learnt: int) -> Fold:
        """The rows of the other folds and of this one, with the columns of `selection`.

        Shards are shuffled, so if there are too many rows to learn, any stretch is a fair sample of them.
        """
        learnt = np.flatnonzero(self.folds != number)
        start = max(0, len(learnt) - most_learnt) * number // (self.fold_count - 1)
        selection = self.selection(extras)
        return Fold(
            learnt=self._table_of(learnt[start : start + most_learnt], number, extras),
            held_out=self._table_of(np.flatnonzero(self.folds == number), number, extras),
            categories=self._categories,
            first_statistic=len(selection[MATRIX]) + len(selection.get(COMBINATIONS, ())),
            text_start=self._text_start,
        )

    def _table_of(self, rows: Array, held_out: int, extras: Extras) -> Table:
        blocks = []
        for name, places in self.selection(extras).items():
            if name == MEANS:
                blocks.append(self._sums.while_holding_out(held_out, self._codes(extras), rows))
            else:
                blocks.append(self._fixed_blocks[name][rows].take(places, axis=1))
        return replace(self.table[rows], values=np.hstack(blocks))

    def _codes(self, extras: Extras) -> list[int]:
        """Those whose statistics a trial reads."""
        codes = self.derived.codes
        chosen = [code for code, place in enumerate(codes.places.tolist()) if self._is_read(place, extras)]
        return [*chosen, *range(len(codes.places), len(codes))] if extras.crosses else chosen

    def _is_read(self, place: int, extras: Extras) -> bool:
        if place in self._categories:
            return self._categories[place] > design.MANY_IDS
        return extras.repeats or not self._is_repeat(place)

    def _is_repeat(self, place: int) -> bool:
        """Whether a code is a number that is not taken for a category, as those that are crossed are."""
        return place not in self._categories and place not in self.derived.codes.crossed

    def _derive(self, uri: str) -> tuple[DerivedColumns, Array, FoldSums]:
        """The columns of whichever worker or attempt stored them first, with the rows' slots and their sums.

        All must use the same, and another machine might round its way to another choice.
        """
        if not files.exists(uri):
            sample = design.Sample.of(self.table.values, self._targets, self._categories)
            codes = design.codes_of(sample, self.table.values)
            slots = codes.slots(self.table.values)
            sums = self._sums_of(codes, slots)
            derived = DerivedColumns(
                design.combinations_of(sample), codes, Counts.fit(codes, slots), sums.of_all_rows()
            )
            if files.create(uri, derived.to_bytes()):
                return derived, slots, sums
        derived = _read_shared(uri)
        slots = derived.codes.slots(self.table.values)
        return derived, slots, self._sums_of(derived.codes, slots)

    def _sums_of(self, codes: Codes, slots: Array) -> FoldSums:
        return FoldSums(codes, slots, self._targets, self.table.weights, self.folds)


def _read_shared(uri: str) -> DerivedColumns:
    """On a mount without hard links, another worker may still be writing the file, or may have been killed at it."""
    waiting = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(UNPACK_ERRORS),
        wait=tenacity.wait_fixed(0.5),
        stop=tenacity.stop_after_delay(_SECONDS_TO_WRITE),
    )
    try:
        return waiting(lambda: DerivedColumns.from_bytes(files.read(uri)))
    except tenacity.RetryError as error:
        files.remove(uri)
        raise ShardlineError(f"{uri} is damaged; a rerun makes it again, and keeps the trials") from error


def _pooled(matrix: Matrix, shards: Shards, weighting: Weighting) -> Table:
    """The rows of both splits. Their weights are on one scale, so a split of heavier rows keeps its greater say."""
    if weighting.means:
        weighting = weighting.model_copy(update={"means": dict.fromkeys(_SPLITS, weighting.means["train"])})
    return Table.concatenate([matrix.read(shards, split, weighting) for split in _SPLITS])
