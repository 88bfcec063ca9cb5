"""Joins that match fewer rows, or older ones, than they did in the published model's data.

A feed that died last night is a small share of all rows, so ever wider groups of the newest rows are judged. Each is
compared with the same group in the published data, which has the same warm-up at the start of its window.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from shardline.spec.gates import GateSettings, join_subject
from shardline.store.details import Matches
from shardline.store.verdict import Check
from shardline.validation import drift
from shardline.validation.profile import JoinProfile, Profile
from shardline.wording import counted, joined_with_and, length_of_time, share

# Two days differ from the two before by their nature, so their rate may fall this many times as far.
_LEEWAY_OF_LAST_DAYS = 3
# A 95th percentile of fewer ages than this says little.
_FEWEST_AGES = 100
# However fresh a feed usually is, a pause that is shorter than this does not stop a night.
_LONGEST_PAUSE_SECONDS = 12 * 3600
_MOST_COLUMNS_NAMED = 3


@dataclass(frozen=True)
class _Group:
    """The same choice of rows in the published model's data and tonight."""

    name: str
    old: Matches
    new: Matches
    leeway: float = 1


class JoinComparison:
    """Tonight's joins beside the published model's. One that adds only `unused` columns gives only warnings."""

    def __init__(self, old: Profile, new: Profile, gates: GateSettings, unused: Collection[str], by_time: bool) -> None:
        """`by_time` tells whether the test split holds the newest rows."""
        self._old = old
        self._new = new
        self._gates = gates
        self._unused = set(unused)
        self._by_time = by_time

    def checks(self) -> Iterator[Check]:
        """At most one for each join."""
        for name, old in self._old.joins.items():
            if name in self._new.joins:
                yield self._of_join(name, old, self._new.joins[name])
                continue
            gone = [column for column in old.columns if column not in self._new.columns]
            if gone:
                yield self._failure(name, gone, f"is gone from the pipeline file, and with it {_listed(gone)}")
        known_or_unused = {*self._old.columns, *self._unused}
        for name, new in self._new.joins.items():
            added = [column for column in new.columns if column not in known_or_unused]
            if name not in self._old.joins and added:
                text = f"the join {name!r} is new, so clients may have to send {_listed(added)}"
                yield Check(status="warning", subject=join_subject(name), text=text)

    def _of_join(self, name: str, old: JoinProfile, new: JoinProfile) -> Check:
        groups = _groups(old, new, self._by_time)
        limit = self._gates.match_fall_of(name)
        fallen = _fallen_group(groups, limit)
        if fallen:
            rates = f"matched {_rate(fallen.new)} of {fallen.name}, down from {_rate(fallen.old)}"
            problem = f"{rates} (`max_match_fall` is {limit:g}): {_cause(fallen, old, new)}"
            return self._failure(name, new.columns, problem)
        aged = self._of_ages(name, groups, old, new)
        if aged:
            return aged
        rates = f"{_rate(new.whole)} of the rows, and {_rate(old.whole)} of the published model's"
        return Check.of(True, join_subject(name), f"the join {name!r} matched {rates}")

    def _of_ages(self, name: str, groups: list[_Group], old: JoinProfile, new: JoinProfile) -> Check | None:
        """The usual age is that of the published train split, which ages that creep up every night reach last."""
        usual = old.splits["train"].ages
        newest = next((group for group in groups if group.new.matched >= _FEWEST_AGES), None)
        if usual is None or newest is None or newest.new.ages is None:
            return None
        growth = self._gates.age_growth_of(name)
        oldest_allowed = max(growth * usual.p95, usual.p95 + _LONGEST_PAUSE_SECONDS)
        if newest.new.ages.p95 <= oldest_allowed:
            return None
        problem = (
            f"matched old rows, as if its table were no longer updated: for {newest.name} the 95th percentile of the "
            f"ages is {length_of_time(newest.new.ages.p95)}, where {length_of_time(usual.p95)} is usual "
            f"(`max_age_growth` is {growth:g})"
        )
        was_published_so = newest.old.ages is not None and newest.old.ages.p95 > oldest_allowed
        return self._failure(name, new.columns, problem, stops=not was_published_so)

    def _failure(self, name: str, columns: list[str], problem: str, stops: bool = True) -> Check:
        is_fatal = stops and not self._unused.issuperset(columns)
        text = f"the join {name!r} {problem}"
        return Check(status="failed" if is_fatal else "warning", subject=join_subject(name), text=text)


def _groups(old: JoinProfile, new: JoinProfile, by_time: bool) -> list[_Group]:
    """From the newest rows to all. Each holds those before it, so that a gap which only ages is never new to one."""
    groups = []
    if old.last_days and new.last_days:
        groups.append(_Group("the last two days' rows", old.last_days, new.last_days, _LEEWAY_OF_LAST_DAYS))
    if by_time:
        groups.append(_Group("the test rows", old.splits["test"], new.splits["test"]))
        groups.append(_Group("the validation and test rows", _held_out(old), _held_out(new)))
    groups.append(_Group("all rows", old.whole, new.whole))
    return [group for group in groups if group.old.rows and group.new.rows]


def _held_out(join: JoinProfile) -> Matches:
    validation = join.splits["validation"]
    test = join.splits["test"]
    return Matches(
        rows=validation.rows + test.rows,
        matched=validation.matched + test.matched,
        without_key=validation.without_key + test.without_key,
        ages=None,
    )


def _fallen_group(groups: list[_Group], limit: float) -> _Group | None:
    """The group to report: all rows if their rate fell, and else the newest whose rate did."""
    fallen = []
    for place, group in enumerate(groups):
        # A fall that was published in newer rows spreads to this group night by night, and is no news.
        known = [newer.old for newer in groups[:place] if _has_fallen(group.old, newer.old, limit)]
        if all(_has_fallen(before, group.new, limit * group.leeway) for before in [group.old, *known]):
            fallen.append(group)
    if not fallen:
        return None
    return fallen[-1] if fallen[-1] is groups[-1] else fallen[0]


def _has_fallen(before: Matches, now: Matches, limit: float) -> bool:
    """Whether more than the share `limit` of the rate is lost, and more than chance explains."""
    fall = drift.in_share(now.matched, now.rows, before.matched, before.rows)
    return fall.exceeds(limit * before.matched / before.rows)


def _cause(group: _Group, old: JoinProfile, new: JoinProfile) -> str:
    """Which side lacks what: ours the key, or their table the rows."""
    fall = group.old.matched / group.old.rows - group.new.matched / group.new.rows
    rise_without_key = group.new.without_key / group.new.rows - group.old.without_key / group.old.rows
    if rise_without_key > fall / 2:
        lacking = "the key" if new.kind == "lookup" else "the key or `at`"
        now = share(group.new.without_key, group.new.rows)
        return f"{now} of them lack {lacking}, up from {share(group.old.without_key, group.old.rows)}"
    wanted = "row" if new.kind == "lookup" else "recent row"
    cause = f"they have a key, but its table has no {wanted} for it"
    if old.their_rows is None or new.their_rows is None:
        return cause
    return f"{cause}; it has {counted(new.their_rows, 'row')}, and had {old.their_rows:,}"


def _rate(matches: Matches) -> str:
    return share(matches.matched, matches.rows)


def _listed(columns: list[str]) -> str:
    return joined_with_and(map(repr, columns), _MOST_COLUMNS_NAMED)
