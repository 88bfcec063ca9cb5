"""Trips, with a table for each kind of join. The label depends on all three, so a wrong feature changes the score."""

import datetime as dt

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

START = dt.datetime(2026, 1, 1)
DAYS = 40
TRAINING = {"start": "2026-01-01", "end": "2026-01-31"}
WINDOW = "day >= :start and day < :end"
CITIES = ["ams", "ber", "cph"]

_TRIPS_A_DAY = 40
_random = np.random.default_rng(0)

CARS = pa.table(
    {
        "plate": [f"{number:03d}" for number in range(20)],
        "seats": _random.integers(2, 8, 20),
        "maker": [f"maker {number % 3}" for number in range(20)],
        "colour": [f"colour {number % 4}" for number in range(20)],
    }
)


def _weather():
    """Each hour has a reading, and a later one from a broken sensor, which the join's `where` leaves out."""
    rows = []
    for hour in range(DAYS * 24):
        observed = START + dt.timedelta(hours=hour)
        for town in CITIES:
            reading = {"town": town, "day": observed.date(), "observed": observed, "sensor": "good"}
            rows.append(reading | {"rain": int(_random.integers(0, 10))})
            rows.append(reading | {"observed": observed + dt.timedelta(minutes=1), "sensor": "broken", "rain": 99})
    return pa.Table.from_pylist(rows)


WEATHER = _weather()


def _trips():
    """Not in the order of time. A tenth have a car that is not listed."""
    count = DAYS * _TRIPS_A_DAY
    minutes = _random.integers(0, DAYS * 24 * 60, count)
    cars = _random.integers(0, 22, count)
    cities = _random.integers(0, len(CITIES), count)
    rain = WEATHER["rain"].to_numpy()[(minutes // 60 * len(CITIES) + cities) * 2]
    seats = np.append(CARS["seats"].to_numpy(), [0, 0])[cars]
    return pa.table(
        {
            "id": np.arange(count),
            "day": [(START + dt.timedelta(minutes=int(minute))).date() for minute in minutes],
            "minute": minutes % (24 * 60),
            "car": [f"{car:03d}" for car in cars],
            "city": [CITIES[city] for city in cities],
            "km": _random.integers(1, 30, count),
            "y": np.round(rain + seats + _random.normal(size=count), 2),
        }
    )


TRIPS = _trips()


def days(table, first, last):
    """The rows of the days from `first` to just before `last`, counted from 0."""
    low, high = ((START + dt.timedelta(days=day)).date() for day in (first, last))
    return table.filter((pc.field("day") >= low) & (pc.field("day") < high))


def joins(folder):
    return {
        "car": {"source": {"uri": str(folder / "cars.csv")}, "key": {"car": "plate"}},
        "weather": {
            "source": {"uri": str(folder / "weather.csv"), "where": f"{WINDOW} and sensor = 'good'"},
            "key": {"city": "town"},
            "time": "observed",
            "at": "starts",
            "max_age": "3d",
            "columns": ["rain"],
        },
        "past": {
            "source": {
                "uri": str(folder / "trips.csv"),
                "derive": {"ends": "day + to_minutes(minute + km)"},
                "where": WINDOW,
            },
            "key": "car",
            "time": "ends",
            "at": "starts",
            "delay": "10m",
            "aggregate": {
                "mean": {"mean": "y", "over": "7d"},
                "long": {"count": "*", "over": "2d", "where": "km > 15"},
            },
        },
        "unused": {"source": {"uri": str(folder / "unused.csv")}, "key": "city"},
    }


SOURCE = {"derive": {"starts": "day + to_minutes(minute)"}, "where": WINDOW}
FEATURES = {"exclude": ["id", "day", "minute", "starts", "car", "city", "car_colour", "unused_size"]}
