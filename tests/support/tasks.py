"""A fitted label for each built-in task."""

import numpy as np
import pyarrow as pa

from shardline.spec.features import LabelSettings
from shardline.tasks import label_fitting
from shardline.tasks.base import TASKS, task_of

RANDOM = np.random.default_rng(0)
VALUES = {
    "binary": pa.array(RANDOM.choice(["no", "yes"], 50)),
    "multiclass": pa.array(RANDOM.integers(4, size=50)),
    "regression": pa.array(RANDOM.normal(100, 5, 50)),
}


def fitted(name):
    """The task that is guessed for the values of that name."""
    settings = LabelSettings(column="y")
    values = VALUES[name]
    label, _ = label_fitting.fit(settings, values.type, {"train": [label_fitting.summarise(values, settings)]})
    return task_of(label)


def losses_in(framework):
    """For each task, the framework's losses of random logits, and NumPy's of the scores of those."""
    if framework == "torch":
        from torch import as_tensor

        from shardline.tasks.backends.torch import TorchOps as Ops
    else:
        from tensorflow import constant as as_tensor

        from shardline.tasks.backends.tensorflow import TensorFlowOps as Ops

    pairs = []
    for name in TASKS:
        task = fitted(name)
        truth = task.encode(VALUES[name]).astype(task.label.field.dtype)
        members = as_tensor(RANDOM.normal(size=(len(truth), 3, task.logit_count)).astype(np.float32))
        losses = task.loss(Ops(), task.pool(Ops(), members), as_tensor(truth))
        scores = task.activate(Ops(), members).numpy().mean(axis=1)
        pairs.append((losses.numpy(), task.loss_of_scores(scores, truth)))
    return pairs
