"""A fitted label for each built-in task."""

import numpy as np
import pyarrow as pa

from shardline.spec.features import LabelSettings
from shardline.tasks import label_fitting
from shardline.tasks.base import TASKS, task_of
from shardline.tasks.label_column import LabelColumn
from shardline.tasks.truth import Truth

RANDOM = np.random.default_rng(0)
VALUES = {
    "binary": pa.array(RANDOM.choice(["no", "yes"], 50)),
    "multiclass": pa.array(RANDOM.integers(4, size=50)),
    "multilabel": pa.array([[name for name in "abc" if RANDOM.random() < 0.4] for _ in range(50)]),
    "quantile": pa.array(RANDOM.lognormal(3, 1, 50)),
    "regression": pa.array(RANDOM.normal(100, 5, 50)),
    "ranking": pa.array(np.arange(50) * 7 % 4),
}
KEYS = {"quantile": {"quantiles": [0.1, 0.5, 0.9]}, "ranking": {"group": "query"}}
"""The keys of `label` for the tasks that are never guessed."""


def fit(*chunks, test=None, **keys):
    """The task and the warnings for some chunks of the train split, and perhaps one of the test split."""
    settings = LabelSettings(column="y", **keys)

    def summary(values):
        return label_fitting.summarise(LabelColumn.of(settings).read(pa.table({"y": values})), settings)

    schema = pa.table({"y": chunks[0]}).schema.append(pa.field("query", pa.int64()))
    label_fitting.check(settings, schema)
    summaries = {"train": [summary(chunk) for chunk in chunks], "test": [] if test is None else [summary(test)]}
    label, warnings = label_fitting.fit(settings, schema.field("y").type, summaries)
    return task_of(label), warnings


def fitted(name):
    """The task that is chosen for the values of that name."""
    task, _ = fit(VALUES[name], **KEYS.get(name, {}))
    return task


def truth_of(task, labels):
    """In groups of five, if the task has groups."""
    return Truth(labels, groups=np.arange(len(labels)) // 5 if task.grouped_by else None)


def _tensors_and_ops(framework):
    if framework == "torch":
        from torch import as_tensor

        from shardline.tasks.backends.torch import TorchOps as Ops
    else:
        from tensorflow import constant as as_tensor

        from shardline.tasks.backends.tensorflow import TensorFlowOps as Ops
    return as_tensor, Ops


def group_losses_in(framework, *arrays):
    """A ranking's, of logits, labels and groups."""
    as_tensor, Ops = _tensors_and_ops(framework)
    return fitted("ranking").group_loss(Ops(), *map(as_tensor, arrays)).numpy()


def losses_in(framework):
    """For each task without groups, the framework's losses of random logits, and NumPy's of the scores of those."""
    as_tensor, Ops = _tensors_and_ops(framework)
    pairs = []
    for name in TASKS:
        task = fitted(name)
        if task.grouped_by:
            continue
        truth = task.encode(VALUES[name]).astype(task.label.field.dtype)
        members = as_tensor(RANDOM.normal(size=(len(truth), 3, task.logit_count)).astype(np.float32))
        losses = task.loss(Ops(), task.pool(Ops(), members), as_tensor(truth))
        scores = task.activate(Ops(), members).numpy().mean(axis=1)
        pairs.append((losses.numpy(), task.loss_of_scores(scores, truth)))
    return pairs
