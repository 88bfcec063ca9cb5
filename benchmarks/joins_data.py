"""Made-up orders, and the visits and accounts to join to them."""

from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

DAY = 86_400 * 10**6
DAYS = 90
START = int(datetime(2026, 1, 1, tzinfo=UTC).timestamp()) * 10**6
ROWS_PER_USER = 100
ROWS_PER_GROUP = 250_000
LAYOUTS = ("by day", "unordered", "hot key")
"""`by day` is in the order of time, as a table that grows every night is. In `hot key`, one user has a third of all."""


def write(folder: Path, rows: int, layout: str) -> None:
    """Three files of `rows` rows each. Each order has an account of its own."""
    accounts = np.random.default_rng(0).permutation(rows)
    tables = {"orders": _orders, "visits": _visits, "accounts": _accounts}
    for seed, (name, make) in enumerate(tables.items(), 1):
        random = np.random.default_rng(seed)
        writer = None
        for start in range(0, rows, ROWS_PER_GROUP):
            numbers = np.arange(start, min(rows, start + ROWS_PER_GROUP))
            table = make(random, numbers, accounts[numbers], _users(random, numbers, rows, layout), rows, layout)
            writer = writer or pq.ParquetWriter(folder / f"{name}.parquet", table.schema)
            writer.write_table(table)
        writer.close()


def _users(random, numbers, rows, layout):
    users = random.integers(1, rows // ROWS_PER_USER, len(numbers))
    if layout == "hot key":
        users[random.random(len(numbers)) < 1 / 3] = 0
    return users


def _times(random, numbers, rows, layout):
    shares = (numbers + random.random(len(numbers))) / rows if layout == "by day" else random.random(len(numbers))
    return pa.array(START + (shares * DAYS * DAY).astype(np.int64), pa.timestamp("us", "UTC"))


def _orders(random, numbers, accounts, users, rows, layout):
    if layout == "hot key":
        accounts = np.where(users == 0, 0, accounts)
    return pa.table(
        {
            "id": numbers,
            "user": users,
            "account": accounts,
            "placed": _times(random, numbers, rows, layout),
            "returned": random.random(len(numbers)) < 0.2,
        }
    )


def _visits(random, numbers, accounts, users, rows, layout):
    return pa.table(
        {
            "user": users,
            "seen": _times(random, numbers, rows, layout),
            "spent": random.gamma(2, 20, len(numbers)),
            "pages": random.integers(1, 50, len(numbers)),
        }
    )


def _accounts(random, numbers, accounts, users, rows, layout):
    return pa.table(
        {"account": numbers, "credit": random.gamma(2, 500, len(numbers)), "age": random.integers(18, 90, len(numbers))}
    )
