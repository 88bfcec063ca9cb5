"""The click-log job in Ray Data, on a cluster of this machine alone: split by row hash, shuffled, to Parquet.

It runs in Ray's own environment, which `make .tools/ray/bin/python` builds.
"""

import os
import secrets
import sys
import tempfile
from unittest import mock

# Ray reads these when it is imported, and its other processes inherit them.
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
os.environ["RAY_DATA_USAGE_DISABLED"] = "1"
# On any system, this makes the node's address loopback. Ray would otherwise find it by the route to a public server.
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex()  # Or Ray would leave one in the home folder.

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import ray
from ray.data.preprocessors import StandardScaler

INTEGERS = [f"i{n}" for n in range(1, 14)]
CATEGORIES = [f"c{n}" for n in range(1, 27)]
MIN_COUNT = 5
CSV_BYTES_PER_BLOCK = 64 * 2**20
TENTHS = {"train": range(8), "validation": range(8, 9), "test": range(9, 10)}
WHOLE_BLOCKS = {"batch_format": "pyarrow", "batch_size": None}


def start_ray(folder: str) -> None:
    """Start a cluster that contacts nothing but loopback.

    Even with no dashboard and no usage statistics, Ray starts an API server that asks three clouds' metadata addresses
    where it runs. No setting prevents that, and Ray Data does not need the server. Ray asks such an address about TPUs
    too, unless it is told that there are none.
    """
    with mock.patch("ray._private.services.start_api_server", return_value=("", None)):
        ray.init(address="local", include_dashboard=False, num_gpus=0, resources={"TPU": 0}, _temp_dir=folder)
    ray.data.DataContext.get_current().enable_progress_bars = False


def prepare(rows: pa.Table) -> pa.Table:
    """Fill the integers and take their logarithms. Their hash gives each row its tenth, and so its split."""
    logarithms = {name: np.log1p(rows[name].fill_null(0).to_numpy()) for name in INTEGERS}
    hashes = pd.util.hash_pandas_object(pd.DataFrame(logarithms, copy=False), index=False).to_numpy()
    categories = {name: rows[name] for name in CATEGORIES}
    return pa.table({"label": rows["label"], "tenth": (hashes % 10).astype(np.int8), **logarithms, **categories})


def split_of(rows: ray.data.Dataset, split: str, columns: list[str]) -> ray.data.Dataset:
    tenths = TENTHS[split]

    def choose(block: pa.Table) -> pa.Table:
        tenth = block["tenth"].to_numpy()
        return block.select(columns).filter((tenth >= tenths.start) & (tenth < tenths.stop))

    return rows.map_batches(choose, **WHOLE_BLOCKS)


def count_words(rows: pa.Table) -> pa.Table:
    tables = []
    for index, name in enumerate(CATEGORIES):
        words, counts = rows[name].value_counts().flatten()
        tables.append(pa.table({"column": np.full(len(words), index, np.int8), "word": words, "count": counts}))
    return pa.concat_tables(tables)


def fit_vocabularies(train: ray.data.Dataset) -> dict[str, pa.Array]:
    """Each column's words, the commonest first. Ray's OrdinalEncoder has no least count, and refuses nulls."""
    of_blocks = pa.concat_tables(ray.get(train.map_batches(count_words, **WHOLE_BLOCKS).to_arrow_refs()))
    vocabularies = {}
    for index, name in enumerate(CATEGORIES):
        counts = of_blocks.filter(pc.equal(of_blocks["column"], index)).group_by("word").aggregate([("count", "sum")])
        kept = counts.filter(pc.greater_equal(counts["count_sum"], MIN_COUNT)).drop_null()
        vocabularies[name] = kept.sort_by([("count_sum", "descending"), ("word", "ascending")])["word"].combine_chunks()
    return vocabularies


def encode(rows: pa.Table, scaler: StandardScaler, vocabularies: dict[str, pa.Array]) -> pa.Table:
    """A missing word is 0, an unknown one 1, and the others count from 2."""
    rows = scaler.transform_batch(rows)
    columns = {"label": rows["label"]}
    for name in INTEGERS:
        columns[name] = rows[name].cast(pa.float32())
    for name, words in vocabularies.items():
        ids = pc.add(pc.index_in(rows[name], words), 2).fill_null(1)
        columns[name] = pc.if_else(rows[name].is_null(), 0, ids)
    return pa.table(columns)


def run(source: str, out: str) -> None:
    types = {"label": pa.int64()} | dict.fromkeys(INTEGERS, pa.int64()) | dict.fromkeys(CATEGORIES, pa.string())
    options = pyarrow.csv.ConvertOptions(column_types=types, strings_can_be_null=True)
    # By default Ray cuts any input into 200 blocks or more, and a shuffle's cost grows with their square.
    blocks = max(2 * int(ray.cluster_resources()["CPU"]), os.path.getsize(source) // CSV_BYTES_PER_BLOCK)
    rows = ray.data.read_csv(source, convert_options=options, override_num_blocks=blocks)
    rows = rows.map_batches(prepare, **WHOLE_BLOCKS).materialize()
    scaler = StandardScaler(INTEGERS).fit(split_of(rows, "train", INTEGERS))
    vocabularies = fit_vocabularies(split_of(rows, "train", CATEGORIES))
    for split in TENTHS:
        chosen = split_of(rows, split, list(types))
        encoded = chosen.map_batches(encode, fn_args=(scaler, vocabularies), **WHOLE_BLOCKS)
        encoded.random_shuffle(seed=0).write_parquet(f"{out}/{split}", compression="snappy")


def main(source: str, out: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        start_ray(folder)
        try:
            run(os.path.abspath(source), os.path.abspath(out))
        finally:
            ray.shutdown()


if __name__ == "__main__":
    main(*sys.argv[1:])
