"""Make the NetCDF files that soundings.yaml reads: made-up weather balloon ascents, one file for each month.

Usage: python pipelines/soundings_data.py [FOLDER]
"""

import sys
from pathlib import Path

import numpy as np
import xarray

HEIGHTS = np.arange(0, 12_000, 1000.0)
STATIONS = np.array(["coast", "plain", "valley"])


def month(start: np.datetime64) -> xarray.Dataset:
    """Storms follow from air that is moist near the ground and cools quickly with height."""
    times = np.arange(start, start + 1, np.timedelta64(1, "h"), "M8[ns]")
    random, count = np.random.default_rng(start.astype(int)), len(times)
    lapse, moisture = random.normal(6.5, 1, count), random.uniform(20, 95, count)
    temperature = 288 + random.normal(0, 4, (count, 1)) - lapse[:, None] * HEIGHTS / 1000
    humidity = moisture[:, None] * np.exp(-HEIGHTS / 6000) + random.normal(0, 2, temperature.shape)
    humidity[random.random(humidity.shape) < 0.02] = np.nan
    risk = 2.5 * (lapse - 6.5) + (moisture - 60) / 8 - 1.5
    return xarray.Dataset(
        {
            "temperature": (("time", "height"), temperature, {"units": "K"}),
            "humidity": (("time", "height"), humidity, {"units": "%"}),
            "wind": (("time", "height", "component"), random.normal(5, 6, (count, len(HEIGHTS), 2)), {"units": "m/s"}),
            "station": ("time", random.choice(STATIONS, count)),
            "storm": ("time", (random.logistic(size=count) < risk).astype(np.int8)),
        },
        {"time": times, "height": ("height", HEIGHTS, {"units": "m"})},
    )


def make(folder: Path, months: int = 12) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    packed = {"dtype": "int16", "scale_factor": np.float32(0.01), "_FillValue": -32768, "zlib": True}
    encoding = {"temperature": packed | {"add_offset": np.float32(250)}, "humidity": packed, "wind": packed}
    for start in np.datetime64("2025-01") + np.arange(months):
        month(start).to_netcdf(folder / f"{start}.nc", encoding=encoding)


if __name__ == "__main__":
    make(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent / "data" / "soundings")
