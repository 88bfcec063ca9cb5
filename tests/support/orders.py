"""Orders with a column of every type, and a `derive` that reads most of them."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pyarrow as pa

_COUNT = 1200
_FIRST = dt.datetime(2026, 1, 1)


def _orders():
    random = np.random.default_rng(0)

    def pick(*values):
        return [values[place] for place in random.integers(0, len(values), _COUNT)]

    def times():
        return [_FIRST + dt.timedelta(minutes=int(minute)) for minute in random.integers(0, 60 * 24 * 90, _COUNT)]

    columns = {
        "Unit Price": random.integers(1, 4000, _COUNT) / 4,
        "count": random.integers(0, 9, _COUNT),
        "age": pick(20, 30, 40, None),
        "ratio": pa.array(random.random(_COUNT), pa.float32()),
        "fee": pick(Decimal("1.50"), Decimal("2.25")),
        "store": pick(1, 2, 3),
        "code": pick("007", "012", "x"),
        "region": pick("EMEA", "NA", "Zürich", None),
        "answer": pick("True", "False", "Unknown"),
        "gift": pick(True, False),
        "day": [time.date() for time in times()],
        "placed": times(),
        "paid": pa.array(times(), pa.timestamp("us", "UTC")),
        "wait": pick(dt.timedelta(minutes=5), dt.timedelta(hours=8)),
        "tags": pick(["old"], ["old", "hot"], []),
        "size": pa.array(random.integers(0, 4, (_COUNT, 2)).astype(float).tolist(), pa.list_(pa.float64(), 2)),
        "weight": random.integers(1, 50, _COUNT),
        "rank": pick("1", "2", "x"),
    }
    table = pa.table(columns)
    return table.append_column("y", pa.array([_label(row) for row in table.to_pylist()]))


def _label(row):
    """Every column has a part in it, so that a value which is read wrongly changes the prediction."""
    parts = [
        row["Unit Price"] / 1000,
        row["count"] / 8,
        (row["age"] or 50) / 30,
        row["ratio"],
        float(row["fee"]),
        row["store"] == 2,
        {"007": 0, "012": 1, "x": 2}[row["code"]],
        {"EMEA": 0, "NA": 1, "Zürich": 2, None: 3}[row["region"]] / 2,
        {"True": 0, "False": 1, "Unknown": 2}[row["answer"]],
        row["gift"],
        row["day"].month / 2,
        row["placed"].hour / 24,
        row["paid"].hour / 24,
        row["wait"].seconds / 30_000,
        "hot" in row["tags"],
        row["size"][0] / 3 - row["size"][1] / 4,
        row["weight"] / 50,
        row["rank"] == "1",
    ]
    return float(sum(parts))


ORDERS = _orders()
PARAMS = {"grams": 1000}
SOURCE = {
    "null_values": ["-999", "?"],
    "derive": {
        "total": '"Unit Price" * count',
        "share": "total / count",
        "has_share": "share is not null",
        "weight": "weight * :grams",
        "is_true": "answer = 'True'",
        "lead": "date_diff('hour', placed, paid::timestamp)",
        "tag_count": "len(tags)",
        "is_first": "nullif(rank, 'x')::int = 1",
    },
}
FEATURES = {"exclude": ["rank"], "columns": {"store": ["vocabulary"]}}
