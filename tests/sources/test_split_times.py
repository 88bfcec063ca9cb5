"""Split times that follow the parameters: shifted times, and shares of the window."""

import datetime as dt

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.data import read_splits

import shardline
from shardline.errors import SettingError
from shardline.spec.params import parse_shifted_time
from shardline.spec.split import SplitSettings

MARCH = {"start": "2026-03-01", "end": "2026-03-31"}


def utc(*parts):
    return dt.datetime(*parts, tzinfo=dt.UTC)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2026-03-31", utc(2026, 3, 31)),
        ("2026-03-31 - 7d", utc(2026, 3, 24)),
        ("2026-03-31-1w", utc(2026, 3, 24)),
        ("2026-03-31 + 1.5 h", utc(2026, 3, 31, 1, 30)),
        ("2026-03-31T08:00:00Z - 1d + 30min", utc(2026, 3, 30, 8, 30)),
        ("2026-03-31T08:00-05:00", utc(2026, 3, 31, 13)),
        ("2026-03-31T08:00+02:00 - 10m", utc(2026, 3, 31, 5, 50)),
    ],
)
def test_a_time_may_be_shifted(text, expected):
    assert parse_shifted_time(text, ()) == expected


@pytest.mark.parametrize(
    ("split", "complaint"),
    [
        ({"test": "{end} - 7"}, "'7' is not a length of time"),
        ({"test": "{end} - 1month"}, "'1month' is not a length of time"),
        ({"test": "end - 7d"}, "'end' is not a time"),
        ({"test": "0001-01-01 - 7d"}, "outside the years"),
        ({"test": "{ned} - 7d"}, "parameter 'ned'"),
        ({"validation": "{end} - 7d", "test": "{end} - 14d"}, "must not start before validation"),
        ({"test": 2026}, "a share between 0 and 1"),
        ({"test": "{end}", "window_end": "2026-04-01"}, "applies only to a split by `time` into shares"),
        ({"test": 0.1, "window_start": "{since}"}, "no parameter 'since'"),
        ({"test": 0.1, "window_start": "{end}"}, "is empty"),
    ],
)
def test_mistakes_show_without_any_data(split, complaint):
    with pytest.raises((SettingError, ValueError), match=complaint):
        SplitSettings(time="day", **split).check_params(MARCH)


def test_a_default_that_is_no_time_is_left_to_the_run():
    settings = SplitSettings(time="day", test="{cut} - 1d")
    settings.check_params({"cut": ""})
    with pytest.raises(SettingError, match="is not a time"):
        settings.starts({"cut": ""}, whole_days=True)


def test_shares_round_to_days_only_for_dates():
    settings = SplitSettings(time="day", validation=0.15, test=0.01)
    assert settings.starts(MARCH, whole_days=True) == (utc(2026, 3, 25), utc(2026, 3, 30))
    assert settings.starts(MARCH, whole_days=False) == (utc(2026, 3, 26, 4, 48), utc(2026, 3, 30, 16, 48))
    with pytest.raises(SettingError, match="leaves no time to train on"):
        settings.starts({"start": "2026-03-01", "end": "2026-03-03"}, whole_days=True)


@pytest.mark.parametrize(
    ("split", "days"),
    [
        ({"validation": "{end} - 14d", "test": "{end} - 7d"}, [16, 7, 7]),
        ({"validation": 0.2, "test": 0.1}, [21, 6, 3]),
        ({"train": 0.6}, [18, 6, 6]),
        ({"validation": 0.1, "test": 0}, [27, 3, 0]),
        ({"validation": 0.1, "test": 0.2, "window_start": "{end} - 10d"}, [27, 1, 2]),
    ],
)
def test_the_days_of_each_split(split, days, tmp_path):
    march = [dt.date(2026, 3, day) for day in range(1, 31)]
    pq.write_table(pa.table({"day": march, "y": [0, 1] * 15}), tmp_path / "a.parquet")
    pipeline = {"name": "s", "source": str(tmp_path / "a.parquet"), "label": "y", "params": MARCH}
    run = shardline.run(pipeline | {"split": {"time": "day", **split}}, root=tmp_path / "root", until="ingest")
    tables = read_splits(run.steps["ingest"].uri)
    in_order = [tables[name]["day"].to_pylist() for name in ("train", "validation", "test")]
    assert [len(part) for part in in_order] == days
    assert [day for part in in_order for day in part] == march
