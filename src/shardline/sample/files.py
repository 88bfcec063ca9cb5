"""The sample tables as CSV files in a folder."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from shardline.errors import InputError
from shardline.sample import other_labels
from shardline.sample.shop import DAYS, FIRST_DAY, ORDERS_A_DAY, make_shop

_UNQUOTED = pyarrow.csv.WriteOptions(quoting_style="none", quoting_header="none")


def write_sample(folder: Path) -> dict[str, int]:
    """Write the files, and return the rows of each by its path in the folder. No file is changed."""
    tables = _tables()
    contents = {folder / name: _as_csv(table) for name, table in tables.items()}
    for path, content in contents.items():
        if path.exists() and path.read_bytes() != content:
            raise InputError(f"{path} is there already, with other content; remove it, or name another folder")
    for path, content in contents.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return {name: table.num_rows for name, table in tables.items()}


def _tables() -> dict[str, pa.Table]:
    random = np.random.default_rng(0)
    shop = make_shop(random)
    past_days = DAYS - 1
    past_orders = shop.orders.slice(0, past_days * ORDERS_A_DAY)
    new_orders = shop.orders.slice(past_days * ORDERS_A_DAY)
    tables = {
        "orders.csv": past_orders,
        "new_orders.csv": new_orders.drop_columns("returned"),
        "outcomes.csv": new_orders.select(["order_id", "returned"]),
        "customers.csv": shop.customers,
        "ratings.csv": shop.ratings,
        "deliveries.csv": other_labels.deliveries(random),
        "tickets.csv": other_labels.tickets(random),
        "searches.csv": other_labels.searches(random),
    }
    for day in range(past_days):
        tables[f"days/{FIRST_DAY + day}.csv"] = past_orders.slice(day * ORDERS_A_DAY, ORDERS_A_DAY)
    return tables


def _as_csv(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pyarrow.csv.write_csv(table, sink, _UNQUOTED)
    return sink.getvalue().to_pybytes()
