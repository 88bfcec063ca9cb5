"""Running a step as part of a run: its result or its error goes into the run's journal, and so into its report."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from shardline import progress
from shardline.errors import GateError, ShardlineError
from shardline.spec.pipeline import Pipeline
from shardline.steps.execution import StepResult, execute
from shardline.steps.table import Step
from shardline.store import files
from shardline.store.runs import Entry, Journal, Status


class Recorder:
    def __init__(self, pipeline: Pipeline, run: str | None) -> None:
        """Steps that give one `run` share a journal. None starts a new one."""
        self._pipeline, self._journal = pipeline, Journal.named(pipeline.root_uri, pipeline.name, run)
        self._written = False
        self.report: str | None = None
        self.page = b""

    def execute(self, step: Step, inputs: Mapping[str, str]) -> StepResult:
        started, clock = datetime.now(UTC), time.monotonic()

        def record(status: Status, text: str, uri: str | None) -> None:
            seconds, params = round(time.monotonic() - clock, 2), dict(self._pipeline.params)
            told = {"status": status, "text": text, "uri": uri, "params": params}
            self._journal.record(Entry(step=step.name, started=started, seconds=seconds, **told))
            self._written = True

        try:
            result = execute(step, self._pipeline, inputs)
        except Exception as error:
            # The store may be what failed, and a mistake on a first try should leave no root behind.
            with suppress(Exception):
                if isinstance(error, GateError):
                    record("refused", str(error), error.uri)
                elif files.exists(self._journal.root):
                    # Only our own messages are known to hold no secret.
                    ours = isinstance(error, ShardlineError)
                    record("failed", str(error) if ours else f"{type(error).__name__}; see the log", None)
            raise
        record("cached" if result.cached else "done", result.manifest.summary, result.uri)
        return result

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Write the run's report when the block ends, whether or not with an error."""
        try:
            yield
        except Exception as error:
            self._write_report()
            if isinstance(error, ShardlineError):
                error.report = self.report
            raise
        self._write_report()

    def _write_report(self) -> None:
        if not self._written:
            return
        from shardline.report.page import render

        try:
            self.page = render(self._journal)
            files.write(self._journal.report, self.page)
            self.report = self._journal.report
        except Exception as error:  # The work is done, and a model may be published. That must still be told.
            progress.watcher().notice(f"could not write the report: {type(error).__name__}: {error}")
