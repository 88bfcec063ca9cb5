"""The click-log job as a hand-written Polars script: all in memory, split by row hash, shuffled, to Parquet."""

import sys

import polars as pl

INTEGERS = [f"i{n}" for n in range(1, 14)]
CATEGORIES = [f"c{n}" for n in range(1, 27)]


def main(source: str, out: str) -> None:
    types = {"label": pl.Int64} | dict.fromkeys(INTEGERS, pl.Int64) | dict.fromkeys(CATEGORIES, pl.String)
    rows = pl.read_csv(source, schema=pl.Schema(types))
    rows = rows.with_columns(tenth=rows.hash_rows() % 10).with_columns(pl.col(INTEGERS).fill_null(0).log1p())
    train = rows.lazy().filter(pl.col("tenth") < 8)
    means, deviations, *counts = pl.collect_all(
        [
            train.select(pl.col(INTEGERS).mean()),
            train.select(pl.col(INTEGERS).std(ddof=0)),
            *(train.group_by(name).len().filter(pl.col("len") >= 5).drop_nulls() for name in CATEGORIES),
        ]
    )
    features = [((pl.col(name) - means[name][0]) / deviations[name][0]).cast(pl.Float32) for name in INTEGERS]
    for name, counted in zip(CATEGORIES, counts, strict=True):
        words = counted.sort(["len", name], descending=[True, False])[name]
        ids = pl.col(name).replace_strict(words, pl.int_range(2, len(words) + 2, eager=True), default=1)
        features.append(pl.when(pl.col(name).is_null()).then(0).otherwise(ids).alias(name))
    rows = rows.select("label", "tenth", *features)
    for split, low, high in (("train", 0, 7), ("validation", 8, 8), ("test", 9, 9)):
        chosen = rows.filter(pl.col("tenth").is_between(low, high)).drop("tenth")
        chosen.sample(fraction=1, shuffle=True, seed=0).write_parquet(f"{out}/{split}.parquet", compression="snappy")


if __name__ == "__main__":
    main(*sys.argv[1:])
