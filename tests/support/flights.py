"""Made-up tables with the columns that pipelines/flights.yaml names."""

import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from support.data import write_csv

AIRPORTS = ["AAA", "BBB", "CCC"]
PLANES = [f"N{number}" for number in range(20)]
# They fill the file's default window.
HOURS = np.arange("2013-07-01T00", "2013-12-31T00", dtype="datetime64[h]").astype("datetime64[s]")


def write_tables(folder, rows=1200):
    """Write the three files, and return the flights. A flight is late when the visibility was low two hours before."""
    random = np.random.default_rng(0)
    visibility = random.choice([1, 10], len(HOURS))
    flights = _flights(random, rows, visibility)
    planes = {"tailnum": PLANES, "year": range(1990, 2010), "model": ["A", "B"] * 10, "seats": range(100, 120)}

    folder.mkdir(parents=True)
    write_csv(pa.table(planes), folder / "planes.csv")
    write_csv(_weather(random, visibility), folder / "weather.csv")
    with zipfile.ZipFile(folder / "flights.csv.zip", "w") as archive:
        archive.write(write_csv(flights, folder / "flights.csv"), "flights.csv")
    return flights


def _flights(random, rows, visibility):
    hours = np.sort(random.integers(2, len(HOURS), rows))
    times = pa.array(HOURS[hours])
    delays = np.where(visibility[hours - 2] == 1, 40, 0) + random.integers(-5, 5, rows)
    return pa.table(
        {
            "year": pc.year(times),
            "month": pc.month(times),
            "day": pc.day(times),
            "minute": random.integers(1, 60, rows),
            "time_hour": times,
            **{name: random.integers(30, 400, rows) for name in ("dep_time", "arr_time", "air_time", "flight")},
            **{name: random.choice(AIRPORTS, rows) for name in ("origin", "dest")},
            "carrier": random.choice(["XX", "YY"], rows),
            "tailnum": random.choice(PLANES, rows),
            "dep_delay": delays,
            "arr_delay": delays,
        }
    )


def _weather(random, visibility):
    rows = len(HOURS) * len(AIRPORTS)
    return pa.table(
        {
            "origin": np.repeat(AIRPORTS, len(HOURS)),
            "time_hour": np.tile(HOURS, len(AIRPORTS)),
            "visib": np.tile(visibility, len(AIRPORTS)),
            **{name: random.random(rows) for name in ("temp", "humid", "wind_speed", "precip", "pressure")},
        }
    )
