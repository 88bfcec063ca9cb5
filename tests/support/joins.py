"""Running a join on tables in memory, and what the rules say that it must give."""

import math
import statistics
from datetime import UTC, date, datetime, time, timedelta
from fractions import Fraction

import pyarrow as pa
import pyarrow.parquet as pq

import shardline
from shardline.joins.checking import Side, check_join
from shardline.joins.matching import Matcher, in_row_order
from shardline.spec.joins import JoinSettings
from support.data import read_splits

UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}


def write_files(folder, table, count=1):
    """The table as `count` Parquet files, in its order."""
    folder.mkdir(parents=True, exist_ok=True)
    size = max(1, math.ceil(len(table) / count))
    for index, start in enumerate(range(0, max(1, len(table)), size)):
        pq.write_table(table.slice(start, size), folder / f"{index:03d}.parquet")
    return str(folder)


def join_pipeline(folder, ours, theirs, join, files=1):
    """A pipeline with the one join `j`. Our rows get an `id` and a label."""
    ours = pa.table(ours)
    ids = list(range(len(ours)))
    ours = ours.append_column("id", [ids]).append_column("y", [[number % 2 for number in ids]])
    return {
        "name": "shop",
        "root": str(folder / "root"),
        "source": write_files(folder / "ours", ours, files),
        "label": "y",
        "split": {"train": 1},
        "joins": {"j": {"source": {"uri": write_files(folder / "theirs", pa.table(theirs), files)}, **join}},
    }


def run_join(folder, ours, theirs, files=1, **join):
    return shardline.run(join_pipeline(folder, ours, theirs, join, files), until="join").steps["join"]


def added_columns(result):
    """The columns of the join `j`, without its name, as lists in the order of `id`."""
    table = pa.concat_tables(read_splits(result.uri).values()).sort_by("id")
    return {name.removeprefix("j_"): table[name].to_pylist() for name in table.column_names if name.startswith("j_")}


def checked_join(ours, theirs, join):
    settings = JoinSettings(source="theirs.csv", **join)
    return check_join("j", settings, {}, Side(ours.schema, (), ours.column), Side(theirs.schema, (), theirs.column))


def in_memory(ours, theirs, join):
    """What `added_columns` gives, without the step around the matching."""
    checked = checked_join(ours, theirs, join)
    results = Matcher(checked, checked.prepare_theirs(theirs)).match(checked.prepare_ours(ours))
    table = in_row_order(checked, results, 0, len(ours))
    return {name.removeprefix("j_"): table[name].to_pylist() for name in checked.added.names}


def length(text):
    return timedelta(**{UNITS[text[-1]]: float(text[:-1])})


def instant(value):
    if not isinstance(value, datetime) and isinstance(value, date):
        value = datetime.combine(value, time())
    return value if value.tzinfo else value.replace(tzinfo=UTC)


def elapsed(their_time, at):
    """Python subtracts two times of one zone by their clocks, so both go to UTC first."""
    return instant(at).astimezone(UTC) - instant(their_time).astimezone(UTC)


def visible_rows(our_row, their_rows, key, delay, limit):
    """Their rows that count for ours, oldest first and ties in source order. Both sides have the time in `t`."""
    if our_row["t"] is None or any(our_row[name] is None for name in key):
        return []
    rows = []
    for row in their_rows:
        if row["t"] is None or any(row[name] != our_row[name] for name in key):
            continue
        age = elapsed(row["t"], our_row["t"])
        if age > length(delay) and (limit is None or age <= length(limit)):
            rows.append(row)
    return sorted(rows, key=lambda row: -elapsed(row["t"], our_row["t"]))


def aggregate_of(function, column, rows, at):
    rows = [row for row in rows if column == "*" or row[column] is not None]
    if function == "count":
        return len(rows)
    if function == "since":
        return elapsed(rows[-1]["t"], at).total_seconds() if rows else None
    values = [row[column] for row in rows]
    if function == "distinct":
        return len(set(values))
    if len(values) < (2 if function == "std" else 1):
        return None
    if function in ("sum", "mean"):
        total = sum(map(Fraction, values))
        return float(total if function == "sum" else total / len(values))
    return {"min": min, "max": max, "std": statistics.stdev, "last": lambda values: values[-1]}[function](values)
