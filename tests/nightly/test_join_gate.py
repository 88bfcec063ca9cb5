"""Which match rates and ages stop a night. Each night here is a list of days, with the rows that matched on each."""

import pytest

from shardline.spec.gates import GateSettings
from shardline.store.details import Ages, Matches
from shardline.validation.anomalies import Comparison
from shardline.validation.joins import JoinComparison
from shardline.validation.profile import JoinProfile, Profile
from shardline.wording import length_of_time

HOUR = 3600
WINDOW = 90


def night(rates, hours=(1,) * WINDOW, rows=1000):
    """The profile of the last 90 days, from each day's match rate and age. A week each is held out."""

    def matches(days):
        ages = sorted(hours[-WINDOW:][days])
        p95 = ages[int(0.95 * len(ages))] * HOUR
        matched = [round(rate * rows) for rate in rates[-WINDOW:][days]]
        return Matches(
            rows=rows * len(matched),
            matched=sum(matched),
            without_key=0,
            ages=Ages(min=0, median=HOUR, p95=p95, max=p95),
        )

    splits = {"train": slice(None, -14), "validation": slice(-14, -7), "test": slice(-7, None)}
    join = JoinProfile(
        kind="as-of",
        columns=["weather_rain"],
        their_rows=100,
        whole=matches(slice(None)),
        splits={name: matches(days) for name, days in splits.items()},
        last_days=matches(slice(-2, None)),
    )
    return Profile(rows=join.whole.rows, columns={}, joins={"weather": join})


def judged(old, new, unused=(), **gates):
    [check] = JoinComparison(old, new, GateSettings(**gates), unused, by_time=True).checks()
    return check


GOOD = [1] * WINDOW


@pytest.mark.parametrize(
    ("rates", "said"),
    [
        ([*GOOD, 0], "50.0% of the last two days' rows, down from 100%"),
        ([*GOOD, *[0.8] * 7], "80.0% of the test rows"),
        ([*GOOD, *[0.5] * 7, *[1] * 7], "75.0% of the validation and test rows"),
        ([*[0] * 20, *[1] * 70], "77.8% of all rows"),
    ],
)
def test_a_fall_is_found_wherever_in_the_window_it_lies(rates, said):
    check = judged(night(GOOD), night(rates))
    assert check.status == "failed"
    assert said in check.text


def test_a_rare_match_that_is_gone_is_a_fall():
    assert judged(night([0.04] * WINDOW), night([0] * WINDOW)).status == "failed"


def test_a_fall_in_few_rows_may_be_chance():
    assert judged(night(GOOD, rows=2), night([*GOOD, 0], rows=2)).status == "passed"


def test_limits_for_one_join_and_columns_that_no_feature_reads():
    old = night(GOOD)
    new = night([0.5] * WINDOW)
    assert judged(old, new, max_match_fall=0.6).status == "passed"
    assert judged(old, new, max_match_fall=0.6, joins={"weather": {"max_match_fall": 0}}).status == "failed"
    assert judged(old, new, unused=["weather_rain"]).status == "warning"


@pytest.mark.parametrize("later_rate", [1, 0.1], ids=["an outage", "for good"])
def test_a_fall_that_was_published_stops_no_later_night(later_rate):
    rates = [*GOOD, 0.1, 0.1]
    for _ in range(WINDOW):
        published = night(rates)
        rates.append(later_rate)
        assert judged(published, night(rates)).status == "passed"


def test_ages_that_creep_up_stop_one_night_and_then_warn():
    hours = [24] * WINDOW
    statuses = []
    for _ in range(4):
        published = night(GOOD, hours)
        hours.append(hours[-1] + 24)
        statuses.append(judged(published, night(GOOD, hours)).status)
    assert statuses == ["passed", "passed", "failed", "warning"]


def test_the_ages_of_a_weekly_table_stop_no_night():
    hours = [1 + 24 * (day % 7) for day in range(WINDOW + 8)]
    for end in range(WINDOW, WINDOW + 8):
        assert judged(night(GOOD, hours[:end]), night(GOOD, hours[: end + 1])).status == "passed"


def test_a_short_pause_of_a_fresh_feed_stops_no_night():
    assert judged(night(GOOD), night(GOOD, [*[1] * WINDOW, 10])).status == "passed"
    assert "is 20 h, where 60 min is usual" in judged(night(GOOD), night(GOOD, [*[1] * WINDOW, 20])).text


def test_ages_are_written_in_a_fitting_unit():
    written = [length_of_time(seconds) for seconds in (0.25, 119, 150, 9000, 864_000, 1e8)]
    assert written == ["0.25 s", "119 s", "2.5 min", "2.5 h", "10 days", "3.2 years"]


@pytest.mark.parametrize("word", ["model", "rows", "all"])
def test_a_join_that_is_named_like_a_word_of_accept_has_a_spelling_of_its_own(word):
    old = night(GOOD)
    new = night([*GOOD, 0])
    for profile in (old, new):
        profile.joins[word] = profile.joins.pop("weather")
    subject = judged(old, new).subject
    assert subject == f"joins.{word}"
    assert GateSettings(accept=word).accepts(subject)
    assert not GateSettings(accept=subject).accepts(word)
    assert Comparison(old, new, GateSettings(), unused=()).explained == {"weather_rain"}
