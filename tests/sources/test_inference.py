"""Types that are guessed from text: nothing changes without a word, and neither width nor partitions matter."""

import datetime as dt
import json

import numpy as np
import pyarrow as pa
import pytest

from shardline import InputError
from shardline.detection.column_types import ColumnTypes
from shardline.spec.source import SourceSettings
from shardline.tables.source import ReadLog

SETTINGS = SourceSettings(uri="rows.csv")
TIME = dt.datetime(2025, 2, 4, 8, 32, 21, 123456)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2025-02-04 08:32:21.1234567", TIME),
        ("2025-02-04T08:32:21.123456789", TIME),
        ("04.02.2025 08:32:21.12345678", TIME),
        ("2025-02-04T08:32:21.123456789Z", TIME.replace(tzinfo=dt.UTC)),
        ("2025-02-04 09:32:21.1234567 +01:00", TIME.replace(tzinfo=dt.UTC)),
    ],
)
def test_a_time_finer_than_a_microsecond_is_a_time_with_a_notice(convert, text, expected):
    for content, name in ((f"at,n\n{text},1\n{text},2\n", "t.csv"), (f'{{"at": "{text}"}}\n' * 2, "t.jsonl")):
        assert convert(content, name)["at"].to_pylist() == [expected] * 2
        (notice,) = convert.result.notices
        assert f"{text}, which were cut to the microsecond" in notice
        assert convert(content, name, types={"at": "string"})["at"].to_pylist() == [text] * 2
        assert not convert.result.notices


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.5", "9007199254740993"], "like 9007199254740993, which were rounded"),
        (["1.5", "-123456789012345678901234567890"], "which were rounded"),
        (["1.5", "1e999"], "like 1e999, which were rounded"),
        (["2025-01-01 08:00:00Z", "2025-01-01 09:00:00"], "like 2025-01-01 09:00:00 were read as UTC"),
        (["1.5", "9007199254740992", "1e300", "-inf"], None),
        (["1", "9007199254740993"], None),
        (["2025-02-04 08:32:21.123456000", "2025-02-04 08:32:21"], None),
    ],
)
def test_a_value_that_its_column_changes_is_told(convert, cells, expected):
    convert("x,n\n" + "".join(f"{cell},1\n" for cell in cells))
    assert [expected in notice for notice in convert.result.notices] == ([True] if expected else [])


def test_changes_beyond_the_sample_are_found_once():
    first = pa.table(
        {"at": ["2025-01-01 08:00:00"], "x": ["0.5"], "n": ["1"], "known": ["2025-01-01 08:00:00.1234567"]}
    )
    later = first.set_column(0, "at", first["known"]).set_column(1, "x", [["9007199254740993"]])
    columns = ColumnTypes.detect(first, SETTINGS)
    logs = [ReadLog(0), ReadLog(0)]
    for log in logs:
        columns.text_columns.convert(later, log)
    late_notices = columns.notices_after_reading([json.loads(json.dumps(log.observations)) for log in logs])
    assert [notice.split("'")[1] for notice in columns.notices] == ["known"]
    assert [notice.split("'")[1] for notice in late_notices] == ["at", "x"]


def test_a_late_comma_that_may_be_a_decimal_mark_is_told():
    columns = ColumnTypes.detect(pa.table({"n": ["1", "2"]}), SETTINGS, ";")
    log = ReadLog(0)
    assert columns.text_columns.convert(pa.table({"n": ["1,234"]}), log).values["n"].to_pylist() == [1234]
    assert "1,234, whose comma was read as grouping thousands" in columns.notices_after_reading([log.observations])[0]


def test_the_order_of_mixed_dates_does_not_depend_on_the_partitions(convert):
    padding = "x" * 1000
    dates = ["01/02/2025"] * 1100 + ["01/13/2025"] + ["01/02/2025"] * 300 + ["13/01/2025", "14/01/2025"]
    text = "day,note\n" + "".join(f"{date},{padding}\n" for date in dates)
    for size in ("200KB", "32MB"):
        with pytest.raises(InputError, match="line 1403: column 'day' has '13/01/2025'"):
            convert(text, partition_size=size)


def test_a_column_among_many_is_read_as_it_is_alone():
    pools = [
        ["1", "-20", "300", "NA"],
        ["1", "2.5", "1e3", None],
        ["007", "12"],
        ["1,234.5", "(2.5)", "3"],
        ["true", "FALSE"],
        ["2025-01-31", "31 Jan 2025", "2025-02-30"],
        ["2025-01-31 08:00", "2025-01-31"],
        ["DE", "NA", "FR"],
        ["1", "2", "3", "4", "n.a."],
        [None, "null"],
    ]
    random = np.random.default_rng(0)
    table = pa.table({f"c{n}": pa.array(random.choice(pools[n % 10], 12), pa.string()) for n in range(150)})
    sample = table.slice(0, 4)
    together = ColumnTypes.detect(sample, SETTINGS)
    log = ReadLog(100)
    together.text_columns.convert(table, log)
    revised = together.revised([log.observations])
    values = revised.text_columns.convert(table, ReadLog(100)).values
    for name, column in zip(table.column_names, revised.columns, strict=True):
        alone = ColumnTypes.detect(sample.select([name]), SETTINGS)
        log = ReadLog(100)
        alone.text_columns.convert(table, log)
        alone = alone.revised([log.observations]) or alone
        assert alone.columns == (column,)
        assert alone.text_columns.convert(table, ReadLog(100)).values[name].to_pylist() == values[name].to_pylist()


def test_a_wide_table_gets_a_screenful_of_notices():
    table = pa.table({f"c{n}": ["1,5", "2,25"] for n in range(500)})
    notices = ColumnTypes.detect(table, SETTINGS, ";").notices
    assert len(notices) == 21
    assert notices[-1] == "and 480 more such notes"
