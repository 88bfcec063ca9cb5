"""The nightly jobs of the gates benchmark. Each gives its table for any night, with nothing wrong in it."""

import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from models_data import datasets, label_column

import shardline

FIRST_DAY = pd.Timestamp("2026-02-24")
SECONDS_A_DAY = 86_400
WEEKEND_VOLUME = 0.8


@dataclass(frozen=True)
class Job:
    name: str
    kind: str
    """What its harmless nights try."""
    label: str
    night: Callable[[int], pd.DataFrame]
    measures: list[str]
    """The columns of quantities, which a fault may strike."""
    categories: list[str]
    identifier: str | None = None
    """A column that is unique in each row."""
    twins: tuple[str, str] | None = None
    """Two columns with one distribution, of which the first goes with the label."""


# Each takes the rows' serial numbers and their times.
Spelling = Callable[[np.ndarray, pd.DatetimeIndex], object]


def _seconds(times: pd.DatetimeIndex) -> np.ndarray:
    return times.as_unit("s").astype("int64").to_numpy()


def _formatted(pattern: str, unit: str = "D") -> Spelling:
    def spell(serials: np.ndarray, times: pd.DatetimeIndex) -> np.ndarray:
        codes, distinct = pd.factorize(times.floor(unit))
        return distinct.strftime(pattern).to_numpy()[codes]

    return spell


def _tokens(serials: np.ndarray) -> np.ndarray:
    codes, distinct = pd.factorize(serials)
    return np.array([str(uuid.uuid5(uuid.NAMESPACE_OID, str(serial))) for serial in distinct])[codes]


IDENTIFIERS: dict[str, Spelling] = {
    "id": lambda serials, times: serials,
    "entry": lambda serials, times: 1000 + 20 * serials,
    "docket": lambda serials, times: 37 * serials + serials**2 % 31,
    "message_id": lambda serials, times: _seconds(times) * 2**22 + serials % 2**22,
    "reference": lambda serials, times: np.char.mod("ORD-%08d", serials),
}
REPEATED_IDENTIFIERS: dict[str, Spelling] = {
    "order_id": lambda serials, times: serials // 3,
    "InvoiceNo": lambda serials, times: 500_000 + serials // 8 * 10,
    "order": lambda serials, times: np.char.mod("ORD-%06d", serials // 4),
    "browser_tab": lambda serials, times: _tokens(serials // 5),
    "batch": lambda serials, times: 400 + (times - FIRST_DAY).days,
    "run_id": lambda serials, times: np.char.mod("run-%d", 95 + (times - FIRST_DAY).days.to_numpy()),
}
TIMES_AS_NUMBERS: dict[str, Spelling] = {
    "booked": lambda serials, times: times.year * 10_000 + times.month * 100 + times.day,
    "period": lambda serials, times: times.year * 100 + times.month,
    "slot": lambda serials, times: _formatted("%Y%m%d%H", "h")(serials, times).astype(np.int64),
    "created": lambda serials, times: _seconds(times),
    "seen": lambda serials, times: _seconds(times) * 1000 + serials % 1000,
    "logged": lambda serials, times: _seconds(times) + serials % 1000 / 1000,
    "month": lambda serials, times: times.month,
    "day_of_week": lambda serials, times: times.day_of_week,
    "is_weekend": lambda serials, times: times.day_of_week >= 5,
}
TIMES_AS_TEXT: dict[str, Spelling] = {
    "placed": _formatted("%Y-%m-%dT%H:%M:00Z", "min"),
    "on": _formatted("%Y-%m-%d"),
    "billing": _formatted("%Y-%m"),
    "statement": _formatted("%b %Y"),
    "season": _formatted("%B"),
    "weekday": _formatted("%a"),
    "sprint": _formatted("%G-W%V"),
    "file": _formatted("export_%Y%m%d.csv"),
}


@dataclass(frozen=True)
class Shop:
    """Made-up orders. A night's table holds the last `days` days, so neighbouring nights overlap."""

    seed: int
    rows: int
    days: int
    moving: dict[str, Spelling]
    products: int
    long_tail: bool
    weekly: bool
    shuffled: bool
    task: str

    def night(self, number: int) -> pd.DataFrame:
        table = pd.concat([self._day(day) for day in range(number, number + self.days)], ignore_index=True)
        return table.sample(frac=1, random_state=number, ignore_index=True) if self.shuffled else table

    def _day(self, day: int) -> pd.DataFrame:
        random = np.random.default_rng([self.seed, day])
        midnight = FIRST_DAY + pd.Timedelta(days=day)
        weekend = self.weekly and midnight.day_of_week >= 5
        most = int(1.05 * self.rows / self.days)
        rows = int(most * random.uniform(0.93, 1) * (WEEKEND_VOLUME if weekend else 1))
        serials = day * most + np.arange(rows)
        times = midnight + pd.to_timedelta(np.sort(random.beta(3, 2, rows) * SECONDS_A_DAY).astype(int), unit="s")
        channels = [0.4, 0.5, 0.06, 0.04] if weekend else [0.48, 0.38, 0.1, 0.04]
        table = pd.DataFrame({name: np.asarray(spell(serials, times)) for name, spell in self.moving.items()})
        table = table.assign(
            age=random.normal(42, 13, rows).clip(18, 90).astype(int),
            amount=random.lognormal(3.15 if weekend else 3, 1, rows).round(2),
            score=random.normal(size=rows).round(3),
            tenure=random.normal(size=rows).round(3),
            refund=np.where(random.random(rows) < 0.15, random.lognormal(3, 1, rows), 0).round(2),
            distance=np.where(random.random(rows) < 0.05, np.nan, random.gamma(2, 6, rows)).round(1),
            channel=random.choice(["website", "mobile app", "telephone", "partner"], rows, p=channels),
            plan=random.choice(["starter", "premium", "enterprise"], rows, p=[0.6, 0.3, 0.1]),
            product=np.char.mod("item %d", self._products(random, day, rows)),
        )
        signal = 2 * table.score + np.log(table.amount) - 3 + 0.03 * table.refund + (table.plan == "premium")
        noisy = signal + random.logistic(size=rows)
        labels = {
            "binary": np.where(noisy > 0.5, "yes", "no"),
            "multiclass": np.array(["low", "middle", "high"])[np.searchsorted([-1, 2], noisy)],
            "regression": (100 + 10 * noisy).round(2),
        }
        return table.assign(outcome=labels[self.task])

    def _products(self, random: np.random.Generator, day: int, rows: int) -> np.ndarray:
        if not self.long_tail:
            return 1000 + random.integers(self.products, size=rows)
        weights = 1 / np.arange(1, self.products + 1)
        known = 1000 + random.choice(self.products, rows, p=weights / weights.sum())
        launched = 10**6 + 1000 * day + random.integers(1000, size=rows)
        return np.where(random.random(rows) < 0.03, launched, known)


def generated(random: np.random.Generator, largest: int) -> Iterator[Job]:
    """Four jobs of each kind, and one of `largest` rows."""
    spellings = {
        "growing ids": IDENTIFIERS,
        "repeated ids and counters": REPEATED_IDENTIFIERS,
        "times as numbers": TIMES_AS_NUMBERS,
        "times as text": TIMES_AS_TEXT,
    }
    for kind in (*spellings, "many categories", "long tails", "weekly rhythm"):
        for place, rows in enumerate((500, 1000, 3000, 20_000)):
            # Between them, the jobs of a kind have every spelling twice.
            moving = dict(list(spellings.get(kind, {}).items())[place % 2 :: 2]) or {"id": IDENTIFIERS["id"]}
            yield _shop(random, kind, rows, moving)
    moving = {"entry": IDENTIFIERS["entry"], "booked": TIMES_AS_NUMBERS["booked"]}
    yield _shop(random, "a large table", largest, moving)


def _shop(random: np.random.Generator, kind: str, rows: int, moving: dict[str, Spelling]) -> Job:
    many = kind in ("many categories", "long tails")
    shop = Shop(
        seed=int(random.integers(2**31)),
        rows=rows,
        days=1 if kind == "weekly rhythm" else int(random.choice([1, 1, 3, 7])),
        moving=moving,
        products=int(random.choice([1000, 3000, 10_000] if many else [30, 300])),
        long_tail=kind == "long tails",
        weekly=kind == "weekly rhythm",
        shuffled=bool(random.integers(2)),
        task=str(random.choice(["binary", "binary", "multiclass", "regression"])),
    )
    return Job(
        name=f"{kind}, {rows:,} rows",
        kind=kind,
        label="outcome",
        night=shop.night,
        measures=["age", "amount", "score", "tenure", "refund", "distance"],
        categories=["channel", "plan", "product"],
        identifier=next((name for name in moving if name in IDENTIFIERS), None),
        twins=("score", "tenure"),
    )


def flights(random: np.random.Generator, file: Path) -> Iterator[Job]:
    """Real windows of time, which move by a day each night."""
    table = pd.read_csv(file).drop(columns=["arr_time", "air_time"])
    table = table.assign(late=(table.arr_delay > 15).astype("boolean").mask(table.arr_delay.isna()))
    table = table.drop(columns="arr_delay")
    days = pd.to_datetime(table[["year", "month", "day"]]).dt.dayofyear
    for width in (14, 28, 60):
        first = int(random.integers(1, 365 - width - 20))
        night = partial(_window, table, days - first, width)
        measures = ["dep_time", "sched_dep_time", "dep_delay", "sched_arr_time", "distance"]
        categories = ["carrier", "tailnum", "origin", "dest"]
        yield Job(f"flights, {width} days", "real: windows of time", "late", night, measures, categories)


def _window(table: pd.DataFrame, days: pd.Series, width: int, number: int) -> pd.DataFrame:
    return table[days.between(number, number + width - 1)].reset_index(drop=True)


def public(random: np.random.Generator, folder: Path, work: Path) -> Iterator[Job]:
    """Each night is a random sample of a data set that datasets.yaml knows."""
    for path, described in datasets(folder):
        settings = dict(described["source"])
        shardline.convert(path / settings.pop("uri"), work / "public.parquet", set=settings)
        table = pd.read_parquet(work / "public.parquet")
        table = table.drop(columns=described.get("features", {}).get("exclude", []))
        label = label_column(described)
        features = table.drop(columns=label)
        measures = [name for name in features.select_dtypes("number") if features[name].nunique() > 20]
        categories = list(features.select_dtypes(["object", "string"]))
        if len(table) >= 4000:
            rows = int(random.choice([1000, len(table) // 4, len(table) // 2]))
            night = partial(_sample, table, rows, int(random.integers(2**31)))
            name = f"{path.name}, {rows:,} rows"
            yield Job(name, "real: random samples", label, night, measures, categories)


def _sample(table: pd.DataFrame, rows: int, seed: int, number: int) -> pd.DataFrame:
    return table.sample(rows, random_state=np.random.default_rng([seed, number]), ignore_index=True)
