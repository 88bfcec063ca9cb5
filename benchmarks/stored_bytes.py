"""What ingest stores while a window of daily files moves on, on a disk and on MinIO. Run with `PYTHONPATH=tests`."""

import argparse
import json
import tempfile
from pathlib import Path

from support.data import customers, write_csv
from support.programs import free_port
from support.stores import minio, s3_bucket

import shardline
from shardline.store import files


def stored_bytes(root: str) -> int:
    """Of ingest's artifacts. The hard links to a file count once."""
    listing = files.listing(files.join(root, "ingest"))
    return sum({file.inode or path: file.size for path, file in listing.items()}.values())


def run_nights(name: str, root: str, reused_files: str, days: list[Path], window: int) -> None:
    """Ingest every window of the days in turn, and print a row of the table."""
    sizes = []
    with tempfile.TemporaryDirectory(dir=days[0].parent) as temporary:
        source = Path(temporary, "days")
        source.mkdir()
        settings = {"root": root, "reused_files": reused_files, "source": "days/", "split": {"key": "customer_id"}}
        pipeline = Path(temporary, "pipeline.yaml")
        pipeline.write_text(json.dumps({"name": "nights", "label": "churned", **settings}))
        for day in days[: window - 1]:
            (source / day.name).hardlink_to(day)
        for oldest, newest in zip(days, days[window - 1 :], strict=False):
            (source / newest.name).hardlink_to(newest)
            shardline.step("ingest", pipeline)
            sizes.append(stored_bytes(root))
            (source / oldest.name).unlink()
    print(f"| {name} | {sizes[0] / 1e6:.1f} MB | {sizes[-1] / 1e6:.1f} MB |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--window", type=int, default=30, help="days in the window")
    parser.add_argument("--nights", type=int, default=7)
    parser.add_argument("--rows", type=int, default=10_000, help="rows in a day")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        days = []
        for day in range(options.window + options.nights - 1):
            days.append(write_csv(customers(options.rows, seed=day), folder / f"{day:03d}.csv"))
        print(f"| root | after 1 night | after {options.nights} |")
        print("| --- | --- | --- |")
        run_nights("a local disk", str(folder / "root"), "copy", days, options.window)
        with minio(folder, free_port()) as (_, server):
            for reused_files in ("copy", "refer"):
                with s3_bucket(server) as bucket:
                    run_nights(f"MinIO, `{reused_files}`", bucket, reused_files, days, options.window)


if __name__ == "__main__":
    main()
