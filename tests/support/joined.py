"""Tables to join to the made-up customers."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from support.data import write_csv

PLANS = ["basic", "plus", "pro"]


def plans_join(folder):
    """Write plans.csv. Returns the settings of a lookup in it."""
    write_csv(pa.table({"plan": PLANS, "price": [5, 9, 20]}), folder / "plans.csv")
    return {"source": "plans.csv", "key": "plan"}


def calls_join(folder, rows=600_000):
    """Write calls.parquet, most of whose rows have one key. Returns the settings of a window join of it.

    Every customer can see calls from all over the file, so a few partitions of customers make the join a shuffle.
    """
    random = np.random.default_rng(0)
    calls = {
        "plan": random.choice(PLANS, rows, p=[0.9, 0.05, 0.05]),
        "made": pa.array(1_700_000_000 + random.integers(0, 400 * 86_400, rows), pa.timestamp("s")),
        "minutes": random.exponential(5, rows).round(1),
    }
    pq.write_table(pa.table(calls), folder / "calls.parquet")
    aggregate = {"week": {"count": "*", "over": "7d"}, "usual": {"mean": "minutes", "over": "30d"}}
    return {"source": "calls.parquet", "key": "plan", "time": "made", "at": "joined", "aggregate": aggregate}


def assert_hot_key_was_shuffled(written_paths):
    """With more cells than there are plans, the rows of one plan were divided."""
    cells = {path for path in written_paths if "/joins/calls/" in path}
    assert len(cells) > len(PLANS)
