"""A small made-up table with something to learn in it, and ways to read artifacts that use nothing of ours."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.dataset

SPLITS = ("train", "validation", "test")


def customers(rows=2000, seed=0):
    """`churned` is binary, `tier` has three classes and `spend` is a number. Each follows from the other columns."""
    random = np.random.default_rng(seed)
    age, visits = random.integers(18, 80, rows), random.lognormal(1, 1, rows).round(2)
    plan = random.choice(["basic", "plus", "pro", "größer"], rows)
    score = (age - 45) / 15 + np.log(visits + 0.1) - 1 + 1.5 * (plan == "basic") + random.normal(0, 0.3, rows)
    return pa.table(
        {
            "customer_id": [f"c{seed}-{n:06d}" for n in range(rows)],
            "age": pa.array(age, mask=random.random(rows) < 0.03),
            "visits per week": visits,
            "plan": pa.array(plan, mask=random.random(rows) < 0.03),
            "region": random.integers(1, 6, rows),
            "joined": pa.array(1_700_000_000 + random.integers(0, 400 * 86_400, rows), pa.timestamp("s")),
            "churned": np.where(score > 0.4, "yes", "no"),
            "tier": np.array(["low", "mid", "high"])[np.searchsorted([-0.3, 1.1], score)],
            "spend": (5000 + 40 * score).round(2),
        }
    )


def write_csv(table, path):
    pyarrow.csv.write_csv(table, path)
    return path


def churn_pipeline(folder, rows=2000, **settings):
    """Write customers.csv and a pipeline file that trains on it in a few seconds. Returns the file."""
    write_csv(customers(rows), folder / "customers.csv")
    pipeline = {
        "name": "churn",
        "source": {"uri": "customers.csv"},
        "label": "churned",
        "features": {"exclude": ["tier", "spend"]},
        "train": {"epochs": 3, "hidden": [16], "learning_rate": 0.02},
    }
    (folder / "pipeline.yaml").write_text(json.dumps(pipeline | settings, indent=2))
    return folder / "pipeline.yaml"


FAST = {
    "train": {"model": "gbdt", "options": {"num_iterations": 40, "learning_rate": 0.15, "num_leaves": 8}},
    "export": ["onnx"],
}
"""Settings with which a whole run takes seconds, and loads no TensorFlow."""


def replaced(table, name, values):
    return table.set_column(table.schema.get_field_index(name), name, pa.array(values))


def read_split(uri, split):
    return pyarrow.dataset.dataset(f"{uri}/{split}").to_table()


def read_splits(uri):
    return {split: read_split(uri, split) for split in SPLITS}
