"""What is wrong with tonight's data, beside the published model's."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property

from shardline.spec.gates import ROWS, ColumnLimits, GateSettings, column_subject, join_subject
from shardline.store.verdict import Check, names_in
from shardline.validation import drift, drift_wording, duplicates, figures, gross_changes, moving_columns, relations
from shardline.validation.allowances import Allowance
from shardline.validation.joins import JoinComparison
from shardline.validation.profile import Column, Profile
from shardline.validation.suspects import LEAK, LEAK_ADVICE

# From this distance on, the message suggests that the column moves by its nature.
_ALL_MOVED = 0.95
_DEFAULTS = GateSettings()
# A column is empty, rather than sparse, if this many rows should have had a value.
_FEWEST_VALUES = 30


class Comparison:
    """Tonight's profile beside the published model's. A change in an `unused` column is only a warning."""

    def __init__(
        self,
        old: Profile,
        new: Profile,
        gates: GateSettings,
        unused: Collection[str],
        by_time: bool = False,
        allowances: Mapping[str, Allowance] = {},
    ) -> None:
        """`by_time` tells whether the test split holds the newest rows. `allowances` are by column."""
        self._allowances = allowances
        self._joins = JoinComparison(old, new, gates, unused, by_time)
        self._old = old
        self._new = new
        self._gates = gates
        self._unused = set(unused)
        self._shared = [name for name in old.columns if name in new.columns]

    @cached_property
    def drifts(self) -> dict[str, drift.Drift]:
        """Of each column that holds numbers in both profiles, or texts in both."""
        drifts = {name: drift.of_column(self._old.columns[name], self._new.columns[name]) for name in self._shared}
        return {name: self._allowance(name).on_values(moved) for name, moved in drifts.items() if moved}

    @cached_property
    def moving(self) -> set[str]:
        """The columns that move on by their nature, and whose drift is not judged."""
        return {name for name in self.drifts if self._moves_on(name)}

    def checks(self) -> list[Check]:
        of_joins_and_columns = [*self._of_joins, *self._of_columns]
        # A column that was emptied or cut short makes rows alike, and is reported as that.
        no_column_failed = all(check.status != "failed" for check in of_joins_and_columns)
        checks = [
            *self._of_rows(look_for_copies=no_column_failed),
            *of_joins_and_columns,
            *self._of_relations(changed=self.explained | names_in(self._of_columns)),
            *self._of_new_columns(),
        ]
        return [self._accepted_with_its_join(check) for check in checks]

    def checks_of_batch(self) -> list[Check]:
        """Those that hold for any number of rows, and need no label."""
        return [self._accepted_with_its_join(check) for check in [*self._of_joins, *self._of_columns]]

    @cached_property
    def explained(self) -> set[str]:
        """The columns of the joins that failed. A join's failure stands for those of its columns."""
        return self._columns_of(names_in(check for check in self._of_joins if check.status == "failed"))

    @cached_property
    def _of_joins(self) -> list[Check]:
        return list(self._joins.checks())

    @cached_property
    def _of_columns(self) -> list[Check]:
        return [check for name in self._old.columns for check in self._of_column(name)]

    def _allowance(self, name: str) -> Allowance:
        return self._allowances.get(name, Allowance())

    def _columns_of(self, joins: Collection[str]) -> set[str]:
        """Those that any of these joins adds, or added to the published model's data."""
        both_nights = [*self._old.joins.items(), *self._new.joins.items()]
        return {column for name, join in both_nights if name in joins for column in join.columns}

    @cached_property
    def _subjects_of_accepted_joins(self) -> set[str]:
        """Those of the columns that the accepted joins add."""
        joins = [name for name in [*self._old.joins, *self._new.joins] if self._gates.accepts(join_subject(name))]
        return {column_subject(column) for column in self._columns_of(joins)}

    def _accepted_with_its_join(self, check: Check) -> Check:
        if check.status == "failed" and check.subject in self._subjects_of_accepted_joins:
            return check.model_copy(update={"status": "accepted"})
        return check

    def _moves_on(self, name: str) -> bool:
        if name == self._new.label or self._column_limits(name).max_drift is not None:
            return False
        return moving_columns.moves_on(name, self._old.columns[name], self._new.columns[name])

    def _of_new_columns(self) -> Iterator[Check]:
        of_new_joins = self._columns_of(self._new.joins.keys() - self._old.joins.keys())
        for name in self._new.columns:
            if name not in self._old.columns and name not in self._unused and name not in of_new_joins:
                yield self._failure(name, "is new, so clients may have to send it", stops=False)

    def _of_rows(self, look_for_copies: bool) -> Iterator[Check]:
        yield self._of_row_count()
        if look_for_copies:
            problem = duplicates.problem(self._old, self._new)
            if problem:
                yield Check.of(False, ROWS, problem)

    def _of_row_count(self) -> Check:
        share = self._new.rows / self._old.rows
        limit = self._gates.min_rows
        rows = f"there are {self._new.rows:,} rows"
        published = f"the published model's {self._old.rows:,}"
        if share >= limit:
            return Check.of(True, ROWS, f"{rows}, {share:.0%} of {published}")
        percent, _ = figures.shares_apart(share, limit)
        return Check.of(False, ROWS, f"{rows}, {percent} of {published} (`gates.min_rows` is {limit:g})")

    def _of_column(self, name: str) -> Iterator[Check]:
        """If its join's check explains the change in its values, only its presence and its type are judged."""
        old = self._old.columns[name]
        new = self._new.columns.get(name)
        if new is None:
            if name not in self._columns_of(self._old.joins.keys() - self._new.joins.keys()):
                yield self._failure(name, "is missing")
            return
        # A column with no value has whatever type was guessed.
        both_have_values = old.whole.missing_share < 1 and new.whole.missing_share < 1
        if both_have_values and _type_family(old) != _type_family(new):
            yield self._failure(name, f"was {old.type} and is now {new.type}")
            return
        if name in self.explained:
            return
        yield from self._of_missing(name, old, new)
        if name in self.drifts and name not in self.moving:
            yield from self._of_values(name, old, new)
        if old.is_set and new.is_set and both_have_values:
            yield from self._of_classes_per_row(name, old, new)

    def _of_classes_per_row(self, name: str, old: Column, new: Column) -> Iterator[Check]:
        """The classes of a label of sets keep their shares of all classes when many rows lose theirs."""
        moved = drift.in_items_per_row(old.whole, new.whole)
        limit = self._gates.drift_of(name)
        if moved.exceeds(limit):
            before, now = figures.apart(old.whole.items_per_row, new.whole.items_per_row)
            yield self._failure(
                name, f"has {now} classes in a row on average, and had {before} (`max_drift` is {limit:g})"
            )

    def _of_missing(self, name: str, old: Column, new: Column) -> Iterator[Check]:
        column_limit = self._column_limits(name).max_missing_rise
        limit = self._gates.max_missing_rise if column_limit is None else column_limit
        rise = self._allowance(name).on_missing(drift.in_missing(old.whole, new.whole))
        now, before = figures.shares_apart(new.whole.missing_share, old.whole.missing_share)
        problem = f"has no value in {now} of rows, up from {before}"
        expected_values = (1 - old.whole.missing_share) * min(old.whole.rows, new.whole.rows)
        was_emptied = new.whole.missing_share == 1 and expected_values >= _FEWEST_VALUES
        if rise.exceeds(limit):
            yield self._failure(name, f"{problem} (`max_missing_rise` is {limit:g})")
        elif was_emptied and limit < 1 and rise.distance > self._allowance(name).missing:
            was_allowed_for = column_limit is not None or limit > _DEFAULTS.max_missing_rise
            yield self._failure(name, problem, stops=not was_allowed_for)

    def _of_values(self, name: str, old: Column, new: Column) -> Iterator[Check]:
        """Drift, or else a gross change that is too small to count as drift."""
        limit = self._gates.drift_of(name)
        moved = self.drifts[name]
        if moved.exceeds(limit):
            decimals = 2 if round(moved.distance, 2) > limit else 4
            distance = f"{moved.distance:.{decimals}f}"
            problem = f"has drifted by {distance} (`max_drift` is {limit:g}): {drift_wording.of_drift(old, new)}"
            if moved.distance > _ALL_MOVED and name != self._new.label:
                problem += ". If it moves on every night, give it `max_drift: 1` in `gates.columns`"
            yield self._failure(name, problem)
        elif limit < 1:
            is_steady = self._allowance(name).is_slight
            change = gross_changes.problem(old, new) if is_steady else gross_changes.left_its_range(old, new)
            if change:
                yield self._failure(name, change, stops=not self._has_wider_limit(name))

    def _of_relations(self, changed: Collection[str]) -> Iterator[Check]:
        if self._new.label in changed:
            return
        used = [name for name in self._shared if name not in self._unused and name not in self.moving]
        unchanged = [name for name in used if name not in changed and self._gates.drift_of(name) < 1]
        problems = relations.problems(self._old, self._new, unchanged)
        # Data with nothing to learn is left to evaluate, whose refusal no setting accepts.
        learnable = bool(problems) and relations.has_signal(self._new, used)
        for name, problem in problems.items():
            yield self._failure(name, problem, stops=learnable and not self._has_wider_limit(name))

    def _column_limits(self, name: str) -> ColumnLimits:
        return self._gates.columns.get(name) or ColumnLimits()

    def _has_wider_limit(self, name: str) -> bool:
        """Whether the user has said how far the column may move. Then no smaller change in it stops the run."""
        return self._gates.drift_of(name) > _DEFAULTS.max_drift

    def _failure(self, name: str, problem: str, stops: bool = True) -> Check:
        is_fatal = stops and name not in self._unused
        text = f"{name!r} {problem}"
        return Check(status="failed" if is_fatal else "warning", subject=column_subject(name), text=text)


def with_free_drift(gates: GateSettings, columns: Iterable[str]) -> GateSettings:
    """The gates with no limit on the drift of these columns, unless `gates.columns` names them."""
    free = {name: ColumnLimits(max_drift=1) for name in columns}
    return gates.model_copy(update={"columns": free | gates.columns})


def suspects(profile: Profile, unused: Collection[str], may_be_unique: Collection[str]) -> Iterator[Check]:
    """A warning for each column that gives the label away, or looks like an identifier and should not."""
    for name, column in profile.columns.items():
        if name in unused:
            continue
        if (column.tells_label or 0) >= LEAK:
            problem = f"all but decides the label by itself, so {LEAK_ADVICE}"
        elif column.identifier and name not in may_be_unique:
            problem = "looks like an identifier; see `features.exclude`"
        else:
            continue
        yield Check(status="warning", subject=column_subject(name), text=f"{name!r} {problem}")


def _type_family(column: Column) -> str:
    """Integers and floats are one family, since a single 1.5 turns one into the other."""
    is_nested = "<" in column.type  # As in list<item: int64>.
    if column.kind == "other" or is_nested:
        return column.type
    return column.kind
