"""A nightly job with all three kinds of join: will an order be delivered late?"""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

import shardline
from support.data import FAST

FIRST_DAY = pd.Timestamp("2026-01-01")
DAYS = 60
WINDOW_DAYS = 40
ORDERS_PER_DAY = 150
CITIES = ["Oslo", "Lima", "Pune", "Kobe"]
CUSTOMERS = 400


def day(number):
    return FIRST_DAY + pd.Timedelta(days=number)


def tables():
    """Those of all days, by name. A few orders have no customer, and a few customers are unknown."""
    random = np.random.default_rng(0)
    names = np.array([f"C{number:04d}" for number in range(CUSTOMERS)], object)
    distances = random.gamma(4, 5, CUSTOMERS).round(1)
    customers = pd.DataFrame({"buyer": names, "km": distances, "since": day(0) - pd.to_timedelta(distances, "D")})
    customers["since"] = customers["since"].dt.date

    hours = pd.date_range(day(0), day(DAYS), freq="h", inclusive="left")
    weather = pd.MultiIndex.from_product([hours, CITIES], names=["observed", "city"]).to_frame(index=False)
    weather["rain"] = random.gamma(2, 1, len(weather)).round(2)

    rows = DAYS * ORDERS_PER_DAY
    seconds = np.sort(random.integers(DAYS * 86_400, size=rows))
    buyers = random.integers(CUSTOMERS, size=rows)
    cities = random.integers(len(CITIES), size=rows)
    rain = weather["rain"].to_numpy()[seconds // 3600 * len(CITIES) + cities]
    orders = pd.DataFrame(
        {
            "placed": day(0) + pd.to_timedelta(seconds, "s"),
            "buyer": np.where(random.random(rows) < 0.02, None, names[buyers]),
            "city": np.array(CITIES)[cities],
            "price": random.lognormal(3, 1, rows).round(2),
            "late": 2 * rain + distances[buyers] / 4 + random.logistic(size=rows) > 9,
        }
    )
    deliveries = orders[["city", "late"]].assign(done=orders["placed"] + pd.Timedelta(hours=1))
    return {"orders": orders, "customers": customers[10:], "weather": weather, "deliveries": deliveries}


_WINDOW = "{0} >= CAST(:start AS TIMESTAMP) and {0} < CAST(:end AS TIMESTAMP)"
JOINS = {
    "customer": {"source": "customers.csv", "key": "buyer"},
    "weather": {"source": "weather.csv", "key": "city", "time": "observed", "at": "placed", "max_age": "3h"},
    # Its history starts with the window, so that the first rows of every night match nothing.
    "recent": {
        "source": {"uri": "deliveries.csv", "where": _WINDOW.format("done")},
        "key": "city",
        "time": "done",
        "at": "placed",
        "aggregate": {
            "late": {"mean": "late", "over": "7d"},
            "count": {"count": "*", "over": "7d"},
            "quiet": {"since": "*", "over": "7d"},
        },
    },
}


def window(night):
    return {"start": str(day(night).date()), "end": str(day(night + WINDOW_DAYS).date())}


@dataclass
class Shop:
    folder: Path

    @property
    def file(self):
        return self.folder / "pipeline.yaml"

    def write(self, settings=None, **changed_tables):
        """Write the pipeline file and its tables. A section that is given replaces the usual one."""
        for name, table in (tables() | changed_tables).items():
            table.to_csv(self.folder / f"{name}.csv", index=False)
        pipeline = {
            "name": "shop",
            "params": window(0),
            "source": {"uri": "orders.csv", "where": _WINDOW.format("placed")},
            "label": "late",
            "split": {"time": "placed", "validation": "{end} - 21d", "test": "{end} - 14d"},
            "joins": JOINS,
            "features": {"exclude": ["buyer"]},
            "evaluate": {"importance": False},
            "publish": {"uri": "models"},
        }
        self.file.write_text(json.dumps(pipeline | FAST | (settings or {}), indent=1))
        return self

    def run(self, night, until=None, **settings):
        overrides = {key.replace("__", "."): value for key, value in settings.items()}
        return shardline.run(self.file, until=until, params=window(night), set=overrides)
