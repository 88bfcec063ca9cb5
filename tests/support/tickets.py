"""Support tickets, whose hours have a spread that depends on the queue, and which have any number of topics."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

TOPICS = ("billing", "bug <b>", "résumé")
LABELS = {"quantile": {"column": "hours", "task": "quantile"}, "multilabel": {"column": "topics"}}


def tickets(rows=2000, seed=0, topics=TOPICS):
    random = np.random.default_rng(seed)
    length = random.normal(size=rows)
    age = random.normal(size=rows)
    queue = random.choice(["calm", "steady", "wild"], rows)
    spread = np.where(queue == "wild", 6, 1)
    logits = np.stack([3 * length - 1, 3 * age - 2 + (queue == "wild"), 2 * (length - age), -2 * age - 3], axis=1)
    has_topic = random.logistic(size=logits.shape) < logits
    return pa.table(
        {
            "length": length,
            "age": age,
            "queue": queue,
            "importance": np.where(queue == "wild", 4.0, 1.0),
            "hours": 500 + 10 * length + spread * random.normal(size=rows),
            "topics": [[topic for place, topic in enumerate(topics) if row[place]] for row in has_topic],
        }
    )


def pipeline(folder, task, table=None, label={}, **sections):
    """A pipeline file's content, with trees unless `train` is given. The table is written too."""
    source = folder / "tickets.parquet"
    pq.write_table(tickets() if table is None else table, source)
    label = LABELS[task] | label
    unused = [name for name in ("importance", "hours", "topics") if name != label["column"]]
    return {
        "name": "tickets",
        "root": str(folder / "root"),
        "source": str(source),
        "label": label,
        "split": {"train": 0.6, "validation": 0.15, "test": 0.25},
        "features": {"exclude": unused},
        "train": {"model": "gbdt", "options": {"num_iterations": 60, "learning_rate": 0.1, "num_leaves": 8}},
        "export": ["onnx"],
        **sections,
    }


def rows_of(run, split):
    """The raw rows of one of a run's splits."""
    return pq.read_table(f"{run.steps['ingest'].uri}/{split}")
