"""monitor: compare new rows and their predictions with a model's own, and score it on those that have a label."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

from shardline.compute.beam import Beam
from shardline.compute.dataset import Dataset
from shardline.errors import InputError, NoRowsError, SettingError
from shardline.export.model import Model
from shardline.monitoring import batch_profile, late_labels
from shardline.monitoring.drift import Observed
from shardline.monitoring.findings import Findings
from shardline.monitoring.judging import Judge
from shardline.monitoring.performance import Labelled
from shardline.monitoring.predictions import BatchSample, scored_table
from shardline.monitoring.reference import Reference
from shardline.report.monitoring import render
from shardline.sources import landing
from shardline.spec.gates import GateSettings
from shardline.spec.monitor import MonitorSettings
from shardline.spec.params import Params, fill
from shardline.spec.pipeline import Pipeline
from shardline.steps.batch_scorer import Batch, census_of, with_typed_secrets
from shardline.steps.delivery import first_rejections
from shardline.steps.job import Job, Outcome
from shardline.steps.monitor_sources import LabelTable, batch_request, is_request_log, open_log, open_rows
from shardline.store import files, request_log
from shardline.store.artifact import Artifact, digest
from shardline.store.cache import Attempt
from shardline.store.file_names import MONITORING, MONITORING_REPORT, REJECTED
from shardline.store.repository import Repository, model_folder
from shardline.tasks.base import task_of
from shardline.validation.training_rows import join_profiles
from shardline.wording import counted, joined_with_and


class Monitor(Job):
    recorded_packages = (*Job.recorded_packages, "onnxruntime", "scikit-learn", "tensorflow")
    resumable = True

    def __init__(self, pipeline: Pipeline, inputs: Mapping[str, Artifact]) -> None:
        super().__init__(pipeline, inputs)
        if pipeline.monitor is None:
            raise SettingError(("monitor",), "is required for the monitor step")
        model = Model.open(self._model_uri(pipeline.monitor))
        settings = with_typed_secrets(pipeline.monitor, pipeline, model)
        # As in predict, a run's parameters hold its training window, and do not ask for the rows to be narrowed.
        self._monitoring = Monitoring(model, settings, pipeline.gates, pipeline.params, given_params=())

    def identity(self) -> Any:
        return self._monitoring.identity()

    def run(self, attempt: Attempt) -> Outcome:
        findings, batch = self._monitoring.run(attempt, Beam(self.pipeline.beam, attempt.scratch))
        written = [
            attempt.write(MONITORING, files.to_json(findings.as_json())),
            attempt.write(MONITORING_REPORT, render(findings)),
            *(file for file in (batch.landed.files if batch else ()) if file.path == REJECTED),
        ]
        return Outcome(
            files=written,
            summary=findings.summary,
            rows={"monitored": findings.rows},
            dropped=findings.dropped,
            details=findings.details(),
            notices=[*findings.notices, *(f"not compared: {text}" for text in findings.not_compared)],
            warnings=[*findings.reasons, *findings.concerns],
            more_inputs=batch.tables if batch else {},
        )

    def _model_uri(self, settings: MonitorSettings) -> str:
        if settings.model:
            return model_folder(fill(settings.model, self.pipeline.params, ("monitor", "model")))
        if self.pipeline.publish is None:
            raise SettingError(("monitor", "model"), "is required in a file that has no `publish`")
        if self.published is None:
            raise InputError(f"{Repository.of(self.pipeline).uri} has no version to monitor; run the pipeline first")
        return self.published.uri


class Monitoring:
    """The work of the step and of the command, which has no pipeline file."""

    def __init__(
        self,
        model: Model,
        settings: MonitorSettings,
        gates: GateSettings,
        params: Params,
        given_params: Collection[str],
    ) -> None:
        """The keys that are set in `gates` replace those that the model's own data was judged by."""
        all_params = {**model.description.params, **params}
        self._model = model
        self._task = task_of(model.description.label)
        self._reference = Reference.stored_with(model)
        self._given_gates = gates
        self._max_prediction_drift = settings.max_prediction_drift
        self._location = fill(settings.uri, all_params, ("monitor", "uri"))
        self._is_log = is_request_log(self._location)
        with _in_this_section():
            self._labels = LabelTable(model, settings.labels, all_params) if settings.labels else None
            request = batch_request(settings, self._is_log, all_params)
        optional = [*self._measured_columns(), *self._clocks()]
        opening = partial(open_rows, model, params=params, given_params=given_params, optional=optional)
        if self._is_log and self._labels:
            opening = partial(open_log, opening, key=self._labels.key)
        self._open_rows = cache(partial(opening, request))

    def identity(self) -> Any:
        with _in_this_section():
            rows = None if self._is_empty_log() else self._open_rows().scorer.identity()
            labels = self._labels.identity() if self._labels else None
        model = [self._model.uri, digest(self._model.description.model_dump_json())]
        return [landing.VERSION, model, rows, labels, self._given_gates.model_dump(mode="json", exclude_unset=True)]

    def run(self, attempt: Attempt, beam: Beam) -> tuple[Findings, Batch | None]:
        """The batch is None if the source is empty."""
        if self._is_empty_log():
            return self._nothing(f"{self._location} has no request yet"), None
        with _in_this_section():
            try:
                batch = self._open_rows().scorer.read(attempt, beam)
            except NoRowsError as empty:
                return self._nothing(str(empty)), None
            if batch.rows:
                self._reference.complete(beam)
            judge = Judge(self._reference, self._reference.limits_under(self._given_gates))
            judge.notices += batch.notices
            judge.warnings += batch.warnings
            if batch.landed.dropped["rejected"]:
                judge.count_rejected(batch.landed.dropped["rejected"], batch.rows, first_rejections(attempt))
            if batch.rows:
                self._compare(batch, judge, attempt, beam)
        return judge.findings(self._location, batch.landed.dropped), batch

    def _is_empty_log(self) -> bool:
        return self._is_log and not any(name.startswith(request_log.DAY) for name in files.children(self._location))

    def _nothing(self, cause: str) -> Findings:
        judge = Judge(self._reference, self._given_gates)
        judge.warnings.append(cause)
        return judge.findings(self._location, dropped={})

    def _compare(self, batch: Batch, judge: Judge, attempt: Attempt, beam: Beam) -> None:
        rows = batch.filled.dataset
        present = rows.schema.names
        for name in self._labels.key if self._labels else ():
            if name not in present:
                raise SettingError(("monitor", "labels", "key"), f"{self._location} has no column {name!r}")
        kept = {name: name for name in self._measured_columns() if name in present}
        scorer, absent = self._open_rows()
        chunks, _ = scorer.score(batch, kept, attempt, beam, as_table=scored_table)
        scored = Dataset(attempt.uri, [file for chunk in chunks for file in chunk.files])

        censuses = census_of(chunks)
        respelled = [name for name, census in censuses.items() if census.respelled]
        clock = next((name for name in self._clocks() if name in present), None)
        profile = batch_profile.profile_of(rows, self._model, respelled, clock, beam)
        profile.joins = join_profiles(batch.filled.results)
        observed = Observed(profile, censuses, BatchSample.of(scored, batch.rows, self._task))
        # A client may leave out a key that has no value, so in a log only the share of missing values tells.
        judge.compare_rows(observed, absent=() if self._is_log else absent)
        judge.compare_predictions(observed, self._max_prediction_drift)
        self._compare_labels(scored, batch.rows, judge, attempt, beam)

    def _compare_labels(self, scored: Dataset, rows: int, judge: Judge, attempt: Attempt, beam: Beam) -> None:
        label = self._task.label.column
        needed = [*self._task.grouped_by] if self._labels else [label, *self._task.grouped_by]
        lacking = [repr(name) for name in needed if name not in scored.schema.names]
        if lacking:
            judge.not_compared.append(f"the metrics: the rows have no {joined_with_and(lacking)}")
            return
        counts = None
        if self._labels:
            landed = self._labels.land(attempt, beam)
            if landed is None:
                judge.not_compared.append("the metrics: the table of labels has no rows yet")
                return
            labels, read = landed
            if read.dropped["rejected"]:
                judge.warnings.append(f"{counted(read.dropped['rejected'], 'label')} could not be read")
            scored, counts = late_labels.matched(scored, labels, self._labels.key, label, beam)
        judge.compare_labels(Labelled.among(scored, rows, self._model.description), counts)

    def _measured_columns(self) -> list[str]:
        """Those of the rows that the metrics take. With a table of labels, its key stands in for the label."""
        label = self._labels.key if self._labels else [self._task.label.column]
        weight = self._model.description.weight_column
        return [*label, *self._task.grouped_by, *([weight] if weight else [])]

    def _clocks(self) -> list[str]:
        """The columns that may tell when a row happened, the better first."""
        clock = self._reference.clock
        if clock is None:
            return []
        return [clock, request_log.TIME] if self._is_log else [clock]


@contextmanager
def _in_this_section() -> Iterator[None]:
    """The rows are read by predict's code, whose errors name its own section."""
    try:
        yield
    except SettingError as error:
        if error.key[:1] != ("predict",):
            raise
        raise SettingError(("monitor", *error.key[1:]), error.problem) from None
