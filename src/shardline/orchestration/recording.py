"""Running a step as part of a run: its result or its error goes into the run's journal, report and tracker."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from shardline import progress
from shardline.errors import GateError, ShardlineError
from shardline.spec import loading
from shardline.spec.pipeline import Pipeline
from shardline.steps.execution import execute
from shardline.steps.result import StepResult
from shardline.steps.table import Step
from shardline.store import files
from shardline.store.runs import Entry, Journal, Status


class Recorder:
    """Runs steps, and keeps the journal and the report of their run."""

    def __init__(self, pipeline: Pipeline, run: str | None) -> None:
        """Steps that give the same `run` share a journal. None starts a new one."""
        self._pipeline = pipeline
        self._journal = Journal.named(pipeline.root_uri, pipeline.name, run)
        self._is_whole_run = not run
        self._entries: list[Entry] = []
        self._verified: set[str] = set()
        self._has_journal = False
        self.report: str | None = None
        """The report's URI, once it is written."""
        self.page = b""
        """The report's HTML."""

    def execute(self, step: Step, inputs: Mapping[str, str], node: str | None = None) -> StepResult:
        """Run a step, and record it under the name of its node, which by default is the step's."""
        started = datetime.now(UTC)
        clock = time.monotonic()

        def record(status: Status, text: str, uri: str | None = None) -> None:
            entry = Entry(
                step=node or step.name,
                status=status,
                started=started,
                seconds=round(time.monotonic() - clock, 2),
                text=text,
                uri=uri,
                params=dict(self._pipeline.params),
            )
            self._entries.append(entry)
            # A mistake on a first try should leave no root behind.
            if status != "failed" or files.exists(self._journal.root):
                self._journal.record(entry)
                self._has_journal = True

        try:
            result = execute(step, self._pipeline, inputs, node, self._verified)
        except Exception as error:
            with suppress(Exception):  # The store may be what failed.
                if isinstance(error, GateError):
                    record("refused", str(error), error.uri)
                else:
                    record("failed", _safe_to_record(error))
            raise
        record("cached" if result.cached else "done", result.manifest.summary, result.uri)
        return result

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Write the run's report and update its tracker when the block ends, whether or not with an error."""
        try:
            yield
        except Exception as error:
            self._write_report()
            self._update_tracker()
            if isinstance(error, ShardlineError):
                error.report = self.report
            raise
        self._write_report()
        self._update_tracker()

    def _update_tracker(self) -> None:
        if self._pipeline.tracking.mlflow and self._entries:
            from shardline.tracking import updating

            updating.update_run(self._pipeline, self._journal, self._entries, self._is_whole_run)

    def _write_report(self) -> None:
        if not self._has_journal:
            return
        from shardline.report.page import render

        try:
            self.page = render(self._journal)
            files.write(self._journal.report, self.page)
            self.report = self._journal.report
        except Exception as error:  # The work is done, and the caller must still learn that a model was published.
            progress.watcher().notice(f"could not write the report: {type(error).__name__}: {error}")


def settings_until(pipeline: Pipeline, until: str | None) -> Pipeline:
    """The pipeline for an orchestrator's run that stops at `until`, so that the tracker is told when it has ended."""
    if until is None or pipeline.tracking.mlflow is None:
        return pipeline
    return loading.changed(pipeline, {"tracking.mlflow.last_step": until}, {}).with_origin(pipeline.origin)


def _safe_to_record(error: Exception) -> str:
    """The error's message if it is Shardline's, and else only its type, since another's may hold a secret."""
    if isinstance(error, ShardlineError):
        return str(error)
    return f"{type(error).__name__}; see the log"
