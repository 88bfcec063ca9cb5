"""Judging a batch's inputs and predictions, by validate's measures and limits."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from shardline.export.description import Description
from shardline.monitoring.findings import ColumnDrift
from shardline.monitoring.held_out import HeldOut
from shardline.monitoring.predictions import BatchSample
from shardline.scoring.census import Census
from shardline.scoring.derived import Derivations
from shardline.spec.gates import MODEL, GateSettings, column_subject
from shardline.store.verdict import WORST_FIRST, Check, names_in, worst_statuses
from shardline.validation import drift, drift_wording, figures
from shardline.validation.allowances import Allowance
from shardline.validation.anomalies import Comparison, with_free_drift
from shardline.validation.profile import Column, Profile

_MOST_UNKNOWN_RISE = 0.05
_FEWEST_UNKNOWN = 5
_DEFAULT_DRIFT = GateSettings().max_drift


@dataclass(frozen=True)
class Observed:
    """What is known of a batch."""

    rows: Profile
    censuses: Mapping[str, Census]
    sample: BatchSample

    def allowance(self, trained: Column) -> Allowance:
        comparisons = len(self.censuses) + 1
        return Allowance.of(trained, self.rows.periods, self.sample.groups, comparisons)


class InputComparison:
    """The columns that the model takes, beside those of its training rows."""

    def __init__(self, model: Description, trained: Profile, observed: Observed, gates: GateSettings) -> None:
        self._model = model
        self._observed = observed
        self._all_trained = trained.columns
        self._trained = {name: trained.columns[name] for name in observed.censuses if name in trained.columns}
        self._parts_of_dates = {name for name in self._trained if self._is_made_of_a_time(name)} - gates.columns.keys()
        self._gates = with_free_drift(gates, self._parts_of_dates)
        joins = {name: join for name, join in trained.joins.items() if name in observed.rows.joins}
        used = trained.model_copy(update={"columns": self._trained, "joins": joins})
        allowances = {name: observed.allowance(column) for name, column in self._trained.items()}
        self._comparison = Comparison(used, observed.rows, self._gates, unused=(), allowances=allowances)

    def checks(self) -> list[Check]:
        checks = self._comparison.checks_of_batch()
        passed_over = {*self._moving, *self._comparison.explained, *names_in(checks)}
        for name in self._trained:
            if name not in passed_over:
                checks += self._of_unknown_categories(name)
        return checks

    def columns(self) -> list[ColumnDrift]:
        columns = []
        for name in self._observed.censuses:
            column = ColumnDrift(name=name, now=self._observed.rows.columns[name], usual=self._trained.get(name))
            moved = self._comparison.drifts.get(name)
            if name in self._moving:
                column.moves_on = True
            elif moved:
                column.measure(moved, self._gates.drift_of(name))
            columns.append(column)
        return columns

    @cached_property
    def _moving(self) -> set[str]:
        return self._comparison.moving | self._parts_of_dates

    def _is_made_of_a_time(self, name: str) -> bool:
        """Whether `derive` makes it of one column of times and nothing else, as it does a weekday."""
        sources = Derivations(self._model.source.get("derive", {}), self._all_trained).sources([name])
        if len(sources) != 1 or name in sources:
            return False
        source = self._all_trained.get(sources.pop())
        return source is not None and source.kind == "time"

    def _of_unknown_categories(self, name: str) -> Iterator[Check]:
        """The model takes all that its vocabulary lacks for one value, so a few such matter more than as much drift."""
        census = self._observed.censuses[name]
        trained = self._trained[name]
        if not census.unknown or self._gates.drift_of(name) == 1:
            return
        usual = next((column.unknown or 0 for column in self._model.columns if column.name == name), 0)
        known = drift.known_values(trained, self._observed.rows.columns[name])
        if known:  # The vocabulary was made of the training rows, so new rows lack more of it than those did.
            usual = max(usual, 1 - known.expected)
        harmless = round(min(1, drift.BURSTINESS * usual) * trained.whole.rows)
        rise = drift.in_share(harmless, trained.whole.rows, census.unknown, census.values)
        noise = self._observed.allowance(trained).caution * rise.noise
        if rise.distance <= max(_MOST_UNKNOWN_RISE, noise) or census.unknown < _FEWEST_UNKNOWN:
            return
        now, before = figures.shares_apart(census.unknown / census.values, usual)
        examples = ", ".join(map(repr, census.unknown_examples))
        text = (
            f"{name!r} has categories that the model does not know in {now} of its values, up from {before}: {examples}"
        )
        is_allowed_for = self._gates.drift_of(name) > _DEFAULT_DRIFT
        yield Check(status="warning" if is_allowed_for else "failed", subject=column_subject(name), text=text)


def of_predictions(held_out: HeldOut, observed: Observed, max_drift: float) -> tuple[list[Check], list[ColumnDrift]]:
    """At most one check, of the prediction that has drifted most, and each prediction's drift."""
    columns = []
    problems = {}
    for name, now in observed.sample.columns(list(held_out.columns)).items():
        usual = held_out.columns[name]
        moved = drift.between(usual.whole, now.whole)
        if moved is None:
            continue
        moved = observed.allowance(usual).on_values(moved)
        column = ColumnDrift(name=name, now=now, usual=usual)
        column.measure(moved, max_drift)
        if moved.exceeds(max_drift):
            column.status = "failed"
            distance = f"{moved.distance:.2f} (`max_prediction_drift` is {max_drift:g})"
            problem = f"the predicted {name} has drifted by {distance}: {drift_wording.of_drift(usual, now)}"
            problems[problem] = moved.distance
        columns.append(column)
    if not problems:
        return [], columns
    return [Check.of(False, MODEL, max(problems, key=problems.__getitem__))], columns


def with_statuses(columns: Sequence[ColumnDrift], checks: Sequence[Check]) -> list[ColumnDrift]:
    """The columns with the status of their worst check. Those with something wrong come first, then by drift."""
    statuses = worst_statuses(checks)
    marked = [column.model_copy(update={"status": statuses.get(column_subject(column.name))}) for column in columns]
    return sorted(marked, key=lambda column: (WORST_FIRST.index(column.status), -(column.drift or 0)))
