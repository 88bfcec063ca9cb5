"""Telling how a join went for a batch, beside how it went in training."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from shardline.export.description import JoinDescription
from shardline.joins.aggregates import MICROSECONDS_PER_SECOND
from shardline.scoring import census, join_record
from shardline.spec.joins import microseconds
from shardline.store.details import JoinResult, Matches, TimeSpan
from shardline.wording import counted, share

_MUCH_OLDER = 2
"""By which factor the ages must exceed those of training."""
_ENOUGH_HISTORY = 0.9
"""The part of a window that the table must cover."""
_SECONDS = {"d": 86_400, "h": 3_600, "min": 60}
_START_OF_1970 = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class JoinReview:
    """One join of a batch, and the same in training."""

    name: str
    trained: JoinDescription
    result: JoinResult
    batch_times: TimeSpan | None
    """Those of `at`."""
    is_self_join: bool
    """Whether its table was the source of training."""

    def notice(self) -> str:
        now = self.result.whole
        return f"{self.name}: matched {now.matched:,} of {counted(now.rows, 'row')} ({_rate(now)}); {self._usual_rate}"

    def warnings(self) -> list[str]:
        """At most one for a table that ends too soon, since all its signs have one cause."""
        late_signs = [*self._fewer_matches(), *self._older_matches(), *self._batch_not_in_table()]
        return [f"{self.name}: {warning}" for warning in [*late_signs[:1], *self._short_history()]]

    def explained_share(self) -> float:
        """The share of rows whose joined values may be missing for a reason that this review tells of."""
        if self.warnings():
            return 1.0
        return max(0.0, _unmatched_share(self.result.whole) - _unmatched_share(self.trained.matches))

    @property
    def _usual_rate(self) -> str:
        return f"in training {_rate(self.trained.matches)}"

    def _fewer_matches(self) -> Iterator[str]:
        now = self.result.whole
        usual = self.trained.matches
        # That training matched all its rows does not make a single row without a match alarming.
        usual_share = max(_unmatched_share(usual), 1 / usual.rows)
        if not census.is_more(now.rows - now.matched, now.rows, usual_share):
            return
        warning = f"only {_rate(now)} of the rows were matched, and {self._usual_rate}"
        if now.without_key:
            names = " or ".join(map(repr, join_record.our_columns(self.trained)))
            warning += f"; there is no {names} in {counted(now.without_key, 'row')}"
        yield warning + self._early_end()

    def _older_matches(self) -> Iterator[str]:
        now = self.result.whole.ages
        usual = self.trained.matches.ages
        if now is None or usual is None:
            return
        if now.median > _MUCH_OLDER * usual.p95 or now.p95 > _MUCH_OLDER * usual.max:
            ages = f"their median age is {_age(now.median)} and the 95th percentile {_age(now.p95)}"
            usual_ages = f"{_age(usual.median)} and {_age(usual.p95)}"
            yield f"the matches are much older than in training: {ages}, against {usual_ages}{self._early_end()}"

    def _batch_not_in_table(self) -> Iterator[str]:
        """In training each row could see those before it. Where keys are rare, no age shows that these cannot."""
        ours = self.batch_times
        theirs = self.result.their_times
        if not self.is_self_join or ours is None or theirs is None:
            return
        latest_visible = ours.last - microseconds(join_record.settings_of(self.trained).delay) / MICROSECONDS_PER_SECOND
        if ours.first < latest_visible and theirs.last < (ours.first + latest_visible) / 2:
            problem = "the batch's rows are not in the table, so they do not count for one another as in training"
            yield problem + self._early_end()

    def _short_history(self) -> Iterator[str]:
        ours = self.batch_times
        theirs = self.result.their_times
        usual = self.trained.their_times
        if self.result.kind != "window" or ours is None or theirs is None or usual is None:
            return
        # The usual row of training had half of its table behind it, however long its windows were.
        needed = (usual.last - usual.first) / 2
        reach = join_record.settings_of(self.trained).reach
        if reach is not None:
            needed = min(needed, reach / MICROSECONDS_PER_SECOND)
        history = (ours.first + ours.last) / 2 - theirs.first
        if theirs.first > usual.first and history < _ENOUGH_HISTORY * needed:
            start = f"its table starts at {_time(theirs.first)}, and the batch at {_time(ours.first)}"
            yield f"the windows lack history: {start}; in training they held {_age(needed)}"

    def _early_end(self) -> str:
        """The end of a warning, if the table ends before the batch does."""
        ours = self.batch_times
        theirs = self.result.their_times
        if ours is None or theirs is None or theirs.last >= ours.last:
            return ""
        ends = f"its table ends at {_time(theirs.last)}, and the batch at {_time(ours.last)}"
        return f"; {ends}: bring it up to date, or name another in `joins.{self.name}.source.uri`"


def _rate(matches: Matches) -> str:
    return share(matches.matched, matches.rows)


def _unmatched_share(matches: Matches) -> float:
    return 1 - matches.matched / matches.rows


def _age(seconds: float) -> str:
    for unit, length in _SECONDS.items():
        if seconds >= length:
            return f"{round(seconds / length, 1):,g} {unit}"
    return f"{seconds:.3g} s"


def _time(seconds: float) -> str:
    try:
        return f"{_START_OF_1970 + timedelta(seconds=seconds):%Y-%m-%d %H:%M}"
    except OverflowError:
        return "a time outside the years 1 to 9999"
