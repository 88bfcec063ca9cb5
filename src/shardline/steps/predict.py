"""predict: score any source with an exported model, on Beam."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pyarrow as pa

from shardline.compute.beam import Beam
from shardline.errors import NoRowsError, SettingError
from shardline.export.model import Model
from shardline.scoring import census, predictions, record
from shardline.scoring.census import Census
from shardline.scoring.chunks import ScoredChunk, predictions_path, write_predictions
from shardline.scoring.explaining import Explainer
from shardline.scoring.filled import Filled
from shardline.scoring.tables import PREDICTIONS
from shardline.sources import landing
from shardline.sources.landing import Landed
from shardline.spec.beam import BeamSettings
from shardline.spec.params import Params
from shardline.spec.pipeline import Pipeline
from shardline.spec.predict import PredictSettings
from shardline.steps.batch_scorer import BatchScorer, census_of, with_typed_secrets
from shardline.steps.job import Job, Outcome
from shardline.store.artifact import Artifact
from shardline.store.cache import Attempt
from shardline.store.details import PredictDetails, TableVersionDetails
from shardline.store.file_names import REJECTED
from shardline.tasks.base import task_of
from shardline.wording import counted

_COUNTS_IN_MANIFEST = {"missing", "unknown", "respelled"}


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


class Scoring:
    """The work of the step and of the command, which has no pipeline file."""

    def __init__(self, model: Model, request: PredictSettings, params: Params, given_params: Collection[str]) -> None:
        self._model = model
        self._explain = request.explain
        self._scorer = BatchScorer(model, request, params, given_params)

    def identity(self) -> Any:
        return self._scorer.identity()

    def run(self, attempt: Attempt, settings: BeamSettings) -> Outcome:
        explainer = Explainer.of(self._model, self._explain) if self._explain else None
        beam = Beam(settings, attempt.scratch)
        try:
            batch, scored, reused = self._scorer.predict(attempt, beam, explainer)
        except NoRowsError as empty:
            return self._nothing(attempt, str(empty), explainer)

        written = [file for chunk in scored for file in chunk.files]
        written += [file for file in batch.landed.files if file.path == REJECTED]

        censuses = census_of(scored)
        notices, warnings = census.remarks(censuses, self._scorer.opener.needs.trained.columns, batch.filled.explained)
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

    def _nothing(self, attempt: Attempt, cause: str, explainer: Explainer | None) -> Outcome:
        """An empty file of predictions, for a source that has no rows and so may not tell its columns either."""
        kept = {name: pa.array([], pa.string()) for name in self._scorer.opener.needs.wanted.keep}
        explanations = explainer.explain({}, np.empty(0)) if explainer else None
        empty = predictions.table(kept, [], task_of(self._model.description.label), explanations)
        return Outcome(
            files=[write_predictions(attempt, predictions_path(0, 1), empty)],
            summary=counted(0, "prediction"),
            rows={PREDICTIONS: 0},
            dropped={"filtered": 0, "rejected": 0},
            details=PredictDetails(reused_partitions=0, reused_files=0, columns={}),
            warnings=[*self._scorer.opener.window.warnings, cause],
        )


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
