"""Plans fitted in memory, so that a property test can try many."""

import itertools

import numpy as np
import pyarrow as pa
import pytest

from shardline.features import design
from shardline.features.plan import Plan
from shardline.features.schema import Label
from shardline.spec.features import FeatureSettings
from shardline.tensors.backends import arrow

BINARY = Label(column="y", task="binary", classes=("0", "1"), counts=(1, 1))


def fit_in_parts(features, table, cuts=(), label=BINARY):
    """Fit with the rows cut into partitions, and each summary spread over three workers."""
    if "y" not in table.column_names:
        table = table.append_column("y", [np.arange(len(table)) % 2])
    settings = FeatureSettings(**features)
    unlisted = [name for name in table.column_names if name not in settings.columns]
    plan = design.design(settings, table.schema, label, unused=unlisted).plan
    plan = plan.changed(inputs=[one.model_copy(update={"shape": (3,)}) if one.padded else one for one in plan.inputs])
    bounds = list(itertools.pairwise([0, *sorted(min(cut, len(table)) for cut in cuts), len(table)]))
    while graph := plan.training if plan.training.statistics else None:
        index, statistic = next(iter(graph.statistics.items()))
        shares = {}
        for start, stop in bounds:
            summary = statistic.summarise(*arrow.run(statistic.of, plan.feeds(table[start:stop], start)))
            for share, part in statistic.spread(summary, 3 if cuts else 1):
                shares.setdefault(share, []).append(part)
        parts = [statistic.finish(statistic.merge(pa.concat_tables(parts))) for parts in shares.values()]
        nodes = list(plan.nodes)
        state = graph.ops[index].fit(statistic.finish(pa.concat_tables(parts)))
        nodes[index] = nodes[index].model_copy(update={"state": state})
        plan = plan.changed(nodes=nodes)
    return Plan.read({path: bytes(content) for path, content in plan.files()}.__getitem__)


@pytest.fixture(scope="session")
def fit():
    return fit_in_parts


@pytest.fixture
def apply(fit):
    """The feature that a chain makes of `values`, when fitted on `train` (by default, the same)."""

    def run(chain, values, train=None):
        plan = fit({"columns": {"x": chain}}, pa.table({"x": values if train is None else train}), cuts=[1, 3])
        return plan.transform(pa.table({"x": values}))["x"]

    return run
