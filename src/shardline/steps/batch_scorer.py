"""Reading, joining and scoring a source's rows, for predict and for monitor."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import pyarrow as pa

from shardline.compute.beam import Beam
from shardline.compute.dataset import Dataset
from shardline.errors import NoRowsError
from shardline.export.model import Model
from shardline.scoring import census, predictions
from shardline.scoring.batch import OpenBatch, batch_opener
from shardline.scoring.census import Census
from shardline.scoring.chunks import ChunkScorer, ScoredChunk, score_chunks
from shardline.scoring.explaining import Explainer
from shardline.scoring.filled import Filled, check_join_names
from shardline.scoring.reading import ScoringReader, has_even_partitions
from shardline.scoring.table_window import BatchParams
from shardline.scoring.tables import TableScorer
from shardline.sources import landing
from shardline.sources.landing import Landed
from shardline.sources.reader import ALL, Reader
from shardline.spec.params import Params
from shardline.spec.pipeline import Pipeline
from shardline.spec.predict import BatchSettings, PredictJoin, PredictSettings
from shardline.store import files
from shardline.store.artifact import Artifact, digest
from shardline.store.cache import Attempt
from shardline.wording import counted

if TYPE_CHECKING:
    from shardline.steps.batch_joins import BatchJoins

Request = TypeVar("Request", bound=BatchSettings)


def with_typed_secrets(request: Request, pipeline: Pipeline, model: Model) -> Request:
    """No model records a password that was typed into the URL of a join, but it serves all steps of this process."""
    joins = dict(request.joins)
    for name, recorded in model.description.joins.items():
        given = joins.get(name, PredictJoin()).source
        if name in pipeline.joins and pipeline.joins[name].source.uri == (given.uri or recorded.source["uri"]):
            source = given.with_secrets_of(pipeline.joins[name].source)
            joins[name] = PredictJoin().model_copy(update={"source": source})
    return request.model_copy(update={"joins": joins})


@dataclass(frozen=True)
class Batch:
    """A source's rows in an attempt's folder, typed and joined as in training, or only their predictions."""

    opened: OpenBatch
    landed: Landed
    filled: Filled
    notices: list[str]
    warnings: list[str]

    @property
    def rows(self) -> int:
        return sum(self.landed.rows.values())

    @property
    def tables(self) -> dict[str, Artifact]:
        """Those of the joins, as an outcome's further inputs."""
        return {f"{name} table": table for name, table in self.filled.tables.items()}


class BatchScorer:
    """One model and one source."""

    def __init__(
        self,
        model: Model,
        request: PredictSettings,
        params: Params,
        given_params: Collection[str],
        optional: Sequence[str] = (),
    ) -> None:
        """The `optional` columns are read too, if the source has them."""
        self._model = model
        self.opener = batch_opener(model, request, params, given_params, optional)
        self._params = BatchParams(model.description.params, {**model.description.params, **params}, given_params)
        self._table_changes = {name: join.source for name, join in request.joins.items()}
        check_join_names(model.description, self._table_changes)
        self._joins: dict[str, BatchJoins] = {}

    def open(self) -> OpenBatch:
        return self.opener.open()

    def identity(self) -> Any:
        try:
            opened = self.open()
            batch = [opened.reader.identity, opened.reader.source.fingerprint()]
        except NoRowsError as empty:
            return str(empty)
        joins = self._joins_of(opened)
        return [*batch, joins.identity() if joins else None]

    def read(self, attempt: Attempt, beam: Beam) -> Batch:
        return self._read(attempt, beam, reader_of=lambda opened: opened.reader)

    def predict(
        self, attempt: Attempt, beam: Beam, explainer: Explainer | None
    ) -> tuple[Batch, list[ScoredChunk], int]:
        """Read and score the batch, and leave none of its raw rows. Also returns what `score` does."""
        if explainer or self._model.needs_tensorflow:
            batch = self.read(attempt, beam)
        else:
            batch = self._read(attempt, beam, reader_of=self._scoring_if_possible)
        landed = batch.landed
        if isinstance(landed.reader, ScoringReader):
            return batch, [landed.reader.scored(landed)], landed.reused_tasks
        scored, reused = self.score(batch, batch.opened.kept, attempt, beam, explainer)
        files.remove(files.join(attempt.uri, ALL))
        return batch, scored, reused

    def score(
        self,
        batch: Batch,
        kept: Mapping[str, str],
        attempt: Attempt,
        beam: Beam,
        explainer: Explainer | None = None,
        as_table: Callable[..., pa.Table] = predictions.table,
    ) -> tuple[list[ScoredChunk], int]:
        """As `score_chunks`. `kept` has the column to pass through under each name."""
        needs = self.opener.needs
        rows = batch.filled.dataset
        columns = rows.columns([*kept.values(), *needs.wanted.columns])
        scorer = ChunkScorer(TableScorer(self._model, kept, needs.given.literal, as_table), columns, attempt, explainer)
        scored, reused = score_chunks(scorer, rows, ALL, beam)
        count = sum(file.rows or 0 for chunk in scored for file in chunk.files)
        if count != batch.rows:
            raise AssertionError(f"{batch.rows} rows gave {count} predictions")
        return scored, reused

    def _joins_of(self, opened: OpenBatch) -> "BatchJoins | None":
        """They are made once, so that the tables read are those that the cache key was made of."""
        if not self._model.description.joins:
            return None
        from shardline.steps.batch_joins import BatchJoins

        key = digest(opened.to_fill)
        if key not in self._joins:
            self._joins[key] = BatchJoins(self._model.description, opened.to_fill, self._table_changes, self._params)
        return self._joins[key]

    def _scoring_if_possible(self, opened: OpenBatch) -> Reader:
        """A reader that gives predictions, unless the rows must first be joined or cut into other chunks."""
        if opened.to_fill or not has_even_partitions(opened.reader):
            return opened.reader
        scorer = TableScorer(self._model, opened.kept, self.opener.needs.given.literal)
        return ScoringReader.around(opened.reader, scorer)

    def _read(self, attempt: Attempt, beam: Beam, reader_of: Callable[[OpenBatch], Reader]) -> Batch:
        def land(opened: OpenBatch) -> tuple[OpenBatch, Landed]:
            reader = reader_of(opened)
            activity = "scoring" if isinstance(reader, ScoringReader) else "reading"
            return opened, landing.land(reader, attempt, beam, activity)

        opened, landed = self.opener.read(land)
        dataset = Dataset(attempt.uri, landed.files)
        joins = self._joins_of(opened)
        filled = joins.fill(dataset, attempt, beam) if joins else Filled(dataset)
        notices = [*self.opener.window.notices, *opened.notices, *landed.notices, *filled.notices]
        return Batch(opened, landed, filled, notices, [*opened.warnings, *self._unscored(landed), *filled.warnings])

    def _unscored(self, landed: Landed) -> list[str]:
        """Warnings of rows that the caller may expect a prediction for."""
        warnings = list(self.opener.window.warnings)
        filtered = landed.dropped["filtered"]
        rejected = landed.dropped["rejected"]
        read = sum(landed.rows.values()) + filtered + rejected
        if filtered and self.opener.window.unasked_where:
            cause = f"the `where` of training left out {filtered:,} of {counted(read, 'row')}"
            warnings.append(f"{cause}: {self.opener.needs.where}; `--set where=null` scores them all")
        if rejected:
            warnings.append(f"{rejected:,} of {counted(read, 'row')} could not be read, and got no prediction")
        if not read:
            warnings.append(f"{self.opener.location} has no rows")
        return warnings


def census_of(scored: Sequence[ScoredChunk]) -> dict[str, Census]:
    """By input column."""
    return census.totals(scored[0].censuses, [chunk.censuses for chunk in scored])
