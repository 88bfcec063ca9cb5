"""From what was measured of a batch to its findings."""

from collections.abc import Sequence
from datetime import UTC, datetime

from shardline.monitoring import drift
from shardline.monitoring.drift import InputComparison, Observed
from shardline.monitoring.findings import FEWEST_ROWS, ColumnDrift, Findings, LabelCounts, Performance, Topic
from shardline.monitoring.performance import Labelled, Measurement
from shardline.monitoring.reference import Reference
from shardline.spec.gates import ROWS, GateSettings, column_subject
from shardline.store.verdict import Check
from shardline.wording import counted, joined_with_and, share

_MOST_NAMED = 5


class Judge:
    """Gathers the findings on one batch. Each `compare` method adds to them."""

    def __init__(self, reference: Reference, gates: GateSettings) -> None:
        self.notices = list(reference.notices)
        self.warnings: list[str] = []
        self.not_compared = list(reference.not_compared)
        self._reference = reference
        self._gates = gates
        self._rows = 0
        self._periods: dict[int, float] = {}
        self._checks: dict[Topic, list[Check]] = {"rows": [], "predictions": [], "labels": []}
        self._columns: list[ColumnDrift] = []
        self._predictions: list[ColumnDrift] = []
        self._performance: Performance | None = None
        self._label_counts: LabelCounts | None = None

    def count_rejected(self, rejected: int, scored: int, examples: Sequence[str]) -> None:
        """A row that cannot be read has lost all its values, so their share has the limit of missing ones."""
        limit = self._gates.max_missing_rise
        read = rejected + scored
        if read >= FEWEST_ROWS and rejected > limit * read:
            problem = f"{share(rejected, read)} of the rows could not be read (`max_missing_rise` is {limit:g})"
            self._add("rows", [Check.of(False, ROWS, f"{problem}. The first is in {examples[0]}")], needs_rows=False)
        else:
            self.warnings += examples

    def compare_rows(self, observed: Observed, absent: Sequence[str]) -> None:
        """`absent` are the columns that the source lacks, and that were read as having no value."""
        self._rows = observed.rows.rows
        self._periods = observed.rows.periods
        checks = [Check.of(False, column_subject(name), f"{name!r} is missing from the source") for name in absent]
        self._add("rows", checks, needs_rows=False)
        trained = self._reference.rows
        if trained is None:
            columns = observed.rows.columns
            self._columns = [ColumnDrift(name=name, now=columns[name], usual=None) for name in observed.censuses]
            return
        comparison = InputComparison(self._reference.model.description, trained, observed, self._gates)
        reported = {check.subject for check in checks}
        self._add("rows", [check for check in comparison.checks() if check.subject not in reported])
        self._columns = drift.with_statuses(comparison.columns(), self._checks["rows"])
        if trained.clock and not observed.rows.periods and any(column.swings for column in trained.columns.values()):
            self.notices.append(f"the rows have no {trained.clock!r}, so they were judged as those of a single day")

    def compare_predictions(self, observed: Observed, max_drift: float | None) -> None:
        held_out = self._reference.predictions
        if held_out is None:
            return
        if not held_out.columns:
            self.not_compared.append("the predictions: the model had no held-out row with a label")
            return
        limit = self._gates.max_drift if max_drift is None else max_drift
        checks, self._predictions = drift.of_predictions(held_out, observed, limit)
        self._add("predictions", checks)
        for column in self._predictions:
            if column.status:
                column.status = self._checks["predictions"][0].status

    def compare_labels(self, labelled: Labelled, counts: LabelCounts | None) -> None:
        self._label_counts = counts
        if counts:
            self.notices += _notices_of_keys(counts)
        unknown = labelled.dropped.get("unknown_class")
        if unknown:
            self.warnings.append(f"the metrics leave out {counted(unknown, 'row')} of a class that the model lacks")
        if not len(labelled.truth):
            self.not_compared.append(f"the metrics: none of the {counted(self._rows, 'row')} has a usable label yet")
            return
        measurement = Measurement(self._reference.model.description, labelled, self._reference.evaluation)
        self._performance = measurement.performance()
        check = measurement.check(self._reference.predictions, self._periods)
        if isinstance(check, Check):
            self._add("labels", [check])
        else:
            self.not_compared.append(f"the metrics: {check}")

    def findings(self, source: str, dropped: dict[str, int]) -> Findings:
        model = self._reference.model
        failed = {
            topic: [check for check in checks if check.status == "failed"] for topic, checks in self._checks.items()
        }
        reasons = [check.text for checks in failed.values() for check in checks]
        has_reference = any(column.usual for column in [*self._columns, *self._predictions])
        return Findings(
            drifted=bool(reasons),
            reasons=reasons,
            drifted_columns=list(
                dict.fromkeys(str(check.subject) for check in failed["rows"] if check.subject != ROWS)
            ),
            judged=self._rows >= FEWEST_ROWS and has_reference,
            model=model.uri,
            version=self._reference.version,
            metrics=self._performance.metrics if self._performance else {},
            name=model.description.name,
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            source=source,
            rows=self._rows,
            dropped=dropped,
            checks=self._checks,
            columns=self._columns,
            predictions=self._predictions,
            performance=self._performance,
            labels=self._label_counts,
            not_compared=self.not_compared,
            notices=[*self.notices, *self._notices_of_wide_limits()],
            warnings=[*self._warnings_of_few_rows(), *self.warnings],
        )

    def _add(self, topic: Topic, checks: Sequence[Check], needs_rows: bool = True) -> None:
        for check in checks:
            status = check.status
            if status == "failed" and self._gates.accepts(str(check.subject)):
                status = "accepted"
            elif status == "failed" and needs_rows and self._rows < FEWEST_ROWS:
                status = "warning"
            self._checks[topic].append(check.model_copy(update={"status": status}))

    def _warnings_of_few_rows(self) -> list[str]:
        if self._rows >= FEWEST_ROWS:
            return []
        return [f"a batch of {counted(self._rows, 'row')} is too small to judge; it takes {FEWEST_ROWS}"]

    def _notices_of_wide_limits(self) -> list[str]:
        """Say where no drift was found only because the batch is small or short."""
        columns = [*self._predictions, *self._columns]
        wide = [column for column in columns if column.is_limited_by_chance and column.status is None]
        if not wide or self._rows < FEWEST_ROWS:
            return []
        names = joined_with_and((repr(column.name) for column in wide), _MOST_NAMED)
        cause = "the batch, or the model's own sample, is too small or too short"
        return [f"wider limits were used for {names}: {cause} to show less drift"]


def _notices_of_keys(counts: LabelCounts) -> list[str]:
    remarks = [
        (counts.repeated, "labels that a later one of the same key replaces"),
        (counts.without_key, "labels with no key"),
        (counts.unmatched, "labels whose key no row has"),
        (counts.repeated_rows, "rows that repeat an earlier row's key, and get its label"),
        (counts.rows_without_key, "rows with no key"),
    ]
    return [f"{what}: {count:,}" for count, what in remarks if count]
