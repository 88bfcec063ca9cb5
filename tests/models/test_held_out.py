"""The limit on the validation scores that are held in memory."""

from types import SimpleNamespace

import pytest

from shardline.models import held_out
from shardline.tasks.label import Label


@pytest.mark.parametrize(("quantiles", "fits"), [([0.5], True), ([0.1, 0.5, 0.9], False)])
def test_each_quantile_counts_as_a_score(quantiles, fits):
    label = Label(column="y", task="quantile", settings={"quantiles": quantiles})
    shards = SimpleNamespace(schema=SimpleNamespace(label=label), rows={"validation": 10_000_000})
    assert held_out.can_measure(shards) == fits
