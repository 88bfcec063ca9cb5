"""The click-log job's input: a label, 13 integer columns and 26 categorical ones, with 5 to 20% nulls."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

INTEGERS = [f"i{n}" for n in range(1, 14)]
CATEGORIES = [f"c{n}" for n in range(1, 27)]
MIN_COUNT = 5
_CHUNK = 250_000


def write(path: Path, rows: int) -> None:
    """Write the CSV. Categories are Zipf-distributed over 3 to 200,000 values of eight hex digits."""
    random = np.random.default_rng(0)
    null_shares = dict(zip(INTEGERS + CATEGORIES, random.uniform(0.05, 0.2, 39), strict=True))
    sizes = np.geomspace(3, 200_000, len(CATEGORIES)).astype(int)
    words = [pa.array([f"{word:08x}" for word in random.choice(2**32, size, replace=False)]) for size in sizes]
    ranks = [np.cumsum(np.arange(1, size + 1) ** -1.05) for size in sizes]

    def chunk(count: int) -> pa.Table:
        def blanks(name: str) -> np.ndarray:
            return random.random(count) < null_shares[name]

        columns = {"label": pa.array((random.random(count) < 0.25).astype(np.int8))}
        for scale, name in enumerate(INTEGERS):
            columns[name] = pa.array(random.lognormal(1 + scale / 4, 1.5, count).astype(int), mask=blanks(name))
        for name, values, cumulative in zip(CATEGORIES, words, ranks, strict=True):
            chosen = np.searchsorted(cumulative, random.random(count) * cumulative[-1])
            columns[name] = values.take(pa.array(chosen, mask=blanks(name)))
        return pa.table(columns)

    draft = path.with_suffix(".draft")
    with open(draft, "wb") as file:
        file.write(",".join(["label", *INTEGERS, *CATEGORIES]).encode() + b"\n")
        options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
        for start in range(0, rows, _CHUNK):
            pyarrow.csv.write_csv(chunk(min(_CHUNK, rows - start)), file, options)
    draft.rename(path)


def write_distinct(path: Path, rows: int) -> None:
    """Write a label, and a column in which no value repeats."""
    random = np.random.default_rng(0)
    users = pc.binary_join_element_wise("user", pa.array(random.permutation(rows)).cast(pa.string()), "-")
    pyarrow.csv.write_csv(pa.table({"label": random.integers(0, 2, rows), "user": users}), path.with_suffix(".draft"))
    path.with_suffix(".draft").rename(path)
