"""predict: score any source with an exported model, on Beam."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from shardline.compute.beam import Beam
from shardline.compute.dataset import Dataset
from shardline.errors import NoRowsError, SettingError
from shardline.export.model import Model
from shardline.scoring import census, layout, predictions, record
from shardline.scoring.batch import OpenBatch, batch_opener
from shardline.scoring.census import Census
from shardline.scoring.chunks import (
    PREDICTIONS,
    ChunkScorer,
    ScoredChunk,
    predictions_path,
    score_chunks,
    write_predictions,
)
from shardline.scoring.explaining import Explainer
from shardline.scoring.table_window import BatchParams
from shardline.sources import landing
from shardline.sources.landing import Landed
from shardline.sources.reader import ALL
from shardline.spec.beam import BeamSettings
from shardline.spec.params import Params
from shardline.spec.pipeline import Pipeline
from shardline.spec.predict import BatchSettings, PredictJoin, PredictSettings
from shardline.steps.batch_joins import BatchJoins, Filled, check_join_names
from shardline.steps.job import Job, Outcome
from shardline.store import files
from shardline.store.artifact import Artifact, digest
from shardline.store.cache import Attempt
from shardline.store.details import PredictDetails, TableVersionDetails
from shardline.store.file_names import REJECTED
from shardline.tasks.base import task_of
from shardline.wording import counted

_COUNTS_IN_MANIFEST = {"missing", "unknown", "respelled"}

Request = TypeVar("Request", bound=BatchSettings)


class Predict(Job):
    recorded_packages = (*Job.recorded_packages, "onnxruntime", "tensorflow")
    resumable = True

    def __init__(self, pipeline: Pipeline, inputs: Mapping[str, Artifact]) -> None:
        super().__init__(pipeline, inputs)
        if pipeline.predict is None:
            raise SettingError(("predict",), "is required for the predict step")
        model = Model.open(inputs["export"].uri)
        request = with_typed_secrets(pipeline.predict, pipeline, model)
        # A run's parameters hold its training window, so they do not ask for the batch to be narrowed.
        self._scoring = Scoring(model, request, pipeline.params, given_params=())

    def identity(self) -> Any:
        return [landing.VERSION, self._scoring.identity()]

    def run(self, attempt: Attempt) -> Outcome:
        return self._scoring.run(attempt, self.pipeline.beam)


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
    """A source's rows in an attempt's folder, typed and joined as in training."""

    opened: OpenBatch
    landed: Landed
    filled: Filled
    notices: list[str]
    warnings: list[str]

    @property
    def rows(self) -> int:
        return self.landed.rows[ALL]

    @property
    def tables(self) -> dict[str, Artifact]:
        """Those of the joins, as an outcome's further inputs."""
        return {f"{name} table": table for name, table in self.filled.tables.items()}


class Scoring:
    """The work of the step and of the command, which has no pipeline file."""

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
        self._explain = request.explain
        self._opener = batch_opener(model, request, params, given_params, optional)
        self._params = BatchParams(model.description.params, {**model.description.params, **params}, given_params)
        self._table_changes = {name: join.source for name, join in request.joins.items()}
        check_join_names(model.description, self._table_changes)
        self._joins: dict[str, BatchJoins] = {}

    def open(self) -> OpenBatch:
        return layout.borrowing(self._opener.open, self._opener.training_spelling)

    def identity(self) -> Any:
        try:
            opened = self.open()
            batch = [opened.reader.identity, opened.reader.source.fingerprint()]
        except NoRowsError as empty:
            return str(empty)
        return [*batch, self._joins_of(opened).identity()]

    def run(self, attempt: Attempt, settings: BeamSettings, in_threads: bool = False) -> Outcome:
        explainer = Explainer.of(self._model, self._explain) if self._explain else None
        beam = Beam(settings, attempt.scratch, in_threads)
        try:
            batch = self.read(attempt, beam)
        except NoRowsError as empty:
            return self._nothing(attempt, str(empty), explainer)

        scored, reused = self.score(batch, batch.opened.kept, attempt, beam, explainer)
        files.remove(files.join(attempt.uri, ALL))
        written = [file for chunk in scored for file in chunk.files]
        written += [file for file in batch.landed.files if file.path == REJECTED]

        censuses = census_of(scored)
        notices, warnings = census.remarks(censuses, self._opener.needs.trained.columns, batch.filled.explained)
        if record.categories_of(self._model) is None:
            notices.append("unknown categories were not counted: the model lists none, and its transform is gone")
        contributions = _mean_contributions(scored, batch.rows)
        if explainer and batch.rows:
            notices += explainer.notices(contributions)

        summary = counted(batch.rows, "prediction")
        if batch.landed.reader.source.version:
            summary += f", from {batch.landed.reader.source.version}"
        return Outcome(
            files=written,
            summary=summary,
            rows={PREDICTIONS: batch.rows},
            dropped=batch.landed.dropped,
            details=_details(batch.landed, batch.filled, censuses, contributions, reused),
            notices=[*batch.notices, *notices],
            warnings=[*batch.warnings, *warnings],
            more_inputs=batch.tables,
        )

    def read(self, attempt: Attempt, beam: Beam) -> Batch:
        opened, landed = layout.borrowing(partial(self._land, attempt, beam), self._opener.training_spelling)
        filled = self._joins_of(opened).fill(Dataset(attempt.uri, landed.files), attempt, beam)
        notices = [*self._opener.window.notices, *opened.notices, *landed.notices, *filled.notices]
        return Batch(opened, landed, filled, notices, [*opened.warnings, *self._unscored(landed), *filled.warnings])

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
        needs = self._opener.needs
        rows = batch.filled.dataset
        columns = rows.columns([*kept.values(), *needs.wanted.columns])
        scorer = ChunkScorer(self._model, columns, kept, needs.given.literal, attempt, explainer, as_table)
        scored, reused = score_chunks(scorer, rows, ALL, beam)
        count = sum(file.rows or 0 for chunk in scored for file in chunk.files)
        if count != batch.rows:
            raise AssertionError(f"{batch.rows} rows gave {count} predictions")
        return scored, reused

    def _joins_of(self, opened: OpenBatch) -> BatchJoins:
        """They are made once, so that the tables read are those that the cache key was made of."""
        key = digest(opened.to_fill)
        if key not in self._joins:
            self._joins[key] = BatchJoins(self._model.description, opened.to_fill, self._table_changes, self._params)
        return self._joins[key]

    def _land(self, attempt: Attempt, beam: Beam, borrowed: dict[str, Any]) -> tuple[OpenBatch, Landed]:
        opened = self._opener.open(borrowed)
        return opened, landing.land(opened.reader, attempt, beam)

    def _unscored(self, landed: Landed) -> list[str]:
        """Warnings of rows that the caller may expect a prediction for."""
        warnings = list(self._opener.window.warnings)
        filtered = landed.dropped["filtered"]
        rejected = landed.dropped["rejected"]
        read = landed.rows[ALL] + filtered + rejected
        if filtered and self._opener.window.unasked_where:
            cause = f"the `where` of training left out {filtered:,} of {counted(read, 'row')}"
            warnings.append(f"{cause}: {self._opener.needs.where}; `--set where=null` scores them all")
        if rejected:
            warnings.append(f"{rejected:,} of {counted(read, 'row')} could not be read, and got no prediction")
        if not read:
            warnings.append(f"{self._opener.location} has no rows")
        return warnings

    def _nothing(self, attempt: Attempt, cause: str, explainer: Explainer | None) -> Outcome:
        """An empty file of predictions, for a source that has no rows and so may not tell its columns either."""
        kept = {name: pa.array([], pa.string()) for name in self._opener.needs.wanted.keep}
        explanations = explainer.explain({}, np.empty(0)) if explainer else None
        empty = predictions.table(kept, [], task_of(self._model.description.label), explanations)
        return Outcome(
            files=[write_predictions(attempt, predictions_path(0, 1), empty)],
            summary=counted(0, "prediction"),
            rows={PREDICTIONS: 0},
            dropped={"filtered": 0, "rejected": 0},
            details=PredictDetails(reused_partitions=0, reused_files=0, columns={}),
            warnings=[*self._opener.window.warnings, cause],
        )


def census_of(scored: Sequence[ScoredChunk]) -> dict[str, Census]:
    """By input column."""
    return {name: Census.total(chunk.censuses[name] for chunk in scored) for name in scored[0].censuses}


def _mean_contributions(scored: Sequence[ScoredChunk], rows: int) -> dict[str, float]:
    """Each column's mean absolute contribution, the largest first. Empty if no row was explained."""
    if not rows:
        return {}
    sums: Counter[str] = Counter()
    for chunk in scored:
        sums.update(chunk.contributions)
    return {column: total / rows for column, total in sums.most_common()}


def _details(
    landed: Landed,
    filled: Filled,
    censuses: Mapping[str, Census],
    contributions: Mapping[str, float],
    reused_files: int,
) -> PredictDetails:
    optional: dict[str, Any] = {}
    if contributions:
        optional["contributions"] = contributions
    if landed.reader.source.version:
        optional["table"] = TableVersionDetails(**asdict(landed.reader.source.version))
    if filled.results:
        optional["joins"] = filled.results
    return PredictDetails(
        reused_partitions=landed.reused,
        reused_files=reused_files,
        columns={name: counts.model_dump(include=_COUNTS_IN_MANIFEST) for name, counts in censuses.items()},
        **optional,
    )
