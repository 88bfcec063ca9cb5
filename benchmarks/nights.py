"""What a night costs once its window has moved on by a day, beside the first night.

Each night is one process of `shardline run --until validate`. The second must give the files of a run from scratch.
"""

import argparse
import datetime as dt
import json
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from measuring import measure

FIRST_DAY = dt.date(2026, 3, 1)
STEPS = ("ingest", "validate")
PIPELINE = """\
name: nights
params: {start: "2026-03-01", end: "2026-03-31"}
source:
  uri: days/
  where: day >= :start and day < :end
label: churned
split: {time: day, validation: "{end} - 6d", test: "{end} - 3d"}
"""


def date(number: int) -> dt.date:
    return FIRST_DAY + dt.timedelta(number)


def day_of_rows(number: int, rows: int) -> pa.Table:
    random = np.random.default_rng(number)
    usage = random.normal(size=rows).round(3)
    return pa.table(
        {
            "id": np.arange(number * rows, (number + 1) * rows),
            "day": pa.repeat(date(number), rows),
            "age": random.integers(18, 80, rows),
            "spent": random.lognormal(3, 1, rows).round(2),
            "usage": usage,
            "rating": random.normal(size=rows).round(3),
            "discount": (random.lognormal(3, 1, rows) * (random.random(rows) < 0.15)).round(2),
            "region": random.choice(list("ABCDEFGH"), rows),
            "plan": random.choice(["free", "pro", "max"], rows),
            "store": np.char.add("s", random.integers(0, 300, rows).astype(str)),
            "churned": (usage + random.logistic(size=rows) > 0).astype(int),
        }
    )


def save_day(folder: Path, file_format: str, number: int, rows: int) -> Path:
    path = folder / "days" / f"{date(number)}.{file_format}"
    path.parent.mkdir(exist_ok=True)
    if file_format == "csv":
        pyarrow.csv.write_csv(day_of_rows(number, rows), path, pyarrow.csv.WriteOptions(quoting_style="none"))
    else:
        pq.write_table(day_of_rows(number, rows), path)
    return path


def run_night(folder: Path, root: Path, first: int, days: int) -> float:
    """The CPU seconds of a run over `days` days from the one numbered `first`."""
    command = [sys.executable, "-m", "shardline", "run", folder / "pipeline.yaml", "--until", "validate"]
    window = ["--param", f"start={date(first)}", "--param", f"end={date(first + days)}"]
    return measure([*command, "--root", root, *window]).cpu


def newest_results(root: Path) -> list[object]:
    """The files, with their checksums, and the row counts of each step's last artifact."""
    results = []
    for step in STEPS:
        newest = max(root.glob(f"{step}/*/*/manifest.json"), key=lambda path: path.stat().st_mtime)
        manifest = json.loads(newest.read_text())
        results.append([manifest["files"], manifest["rows"], manifest["dropped"]])
    return results


def compare(folder: Path, file_format: str, days: int, rows: int, repeats: int) -> tuple[float, float]:
    """The median CPU seconds of the first night, and of the second."""
    (folder / "pipeline.yaml").write_text(PIPELINE)
    for number in range(days):
        save_day(folder, file_format, number, rows)
    root = folder / "root"
    first_nights = []
    second_nights = []
    for repeat in range(repeats):
        first_nights.append(run_night(folder, root, 0, days))
        new_day = save_day(folder, file_format, days, rows)
        second_nights.append(run_night(folder, root, 1, days))
        if repeat == 0:
            run_night(folder, folder / "scratch", 1, days)
        if newest_results(root) != newest_results(folder / "scratch"):
            raise SystemExit(f"the second night of {file_format} differs from a run from scratch")
        new_day.unlink()
        shutil.rmtree(root)
    return statistics.median(first_nights), statistics.median(second_nights)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=30)
    parser.add_argument("--rows", type=int, default=100_000, help="in each day")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()

    print("| files | first night, CPU s | second night | ratio |")
    print("| --- | --- | --- | --- |")
    for file_format in ("csv", "parquet"):
        with tempfile.TemporaryDirectory() as folder:
            first, second = compare(Path(folder), file_format, arguments.days, arguments.rows, arguments.repeats)
        print(f"| {file_format} | {first:.2f} | {second:.2f} | {second / first:.2f} |", flush=True)


if __name__ == "__main__":
    main()
