"""When a warm start may keep the published plan."""

import numpy as np
import pyarrow as pa
import pytest

from shardline.features import reuse
from shardline.features.schema import Label

COLUMNS = {"mass": ["zscore"], "carrier": ["vocabulary"]}


def rows(seed, unit=1, new=0):
    random = np.random.default_rng(seed)
    carrier = np.append(["drone"] * new, random.choice(["air", "rail", "sea"], 200 - new))
    return pa.table({"mass": random.normal(40, 9, 200) * unit, "carrier": carrier})


@pytest.mark.parametrize(
    ("table", "columns", "reason"),
    [
        (rows(1, new=10), COLUMNS, None),
        (rows(1, new=12), COLUMNS, "'carrier' has new categories in 6% of its values"),
        (rows(1, unit=2.2), COLUMNS, "'mass' has moved by more than its spread"),
        (rows(0), {"mass": ["zscore"]}, "the feature 'carrier' is gone"),
        (rows(0), COLUMNS | {"mass": ["minmax"]}, "the features or their columns have changed"),
    ],
)
def test_a_plan_is_kept_while_it_suits_the_data(fit, table, columns, reason):
    earlier, fresh = fit({"columns": COLUMNS}, rows(0)), fit({"columns": columns}, table)
    assert not reuse.same(earlier, fresh)
    assert reuse.obstacle(earlier, fresh) == reason


def test_other_classes_need_a_new_plan_and_other_counts_do_not(fit):
    plan = fit({"columns": COLUMNS}, rows(0))
    assert reuse.same(plan, plan.changed(label=plan.label.model_copy(update={"counts": (7, 9)})))
    renamed = plan.changed(label=Label(column="y", task="binary", classes=("no", "yes")))
    assert reuse.obstacle(plan, renamed) == "the label or its classes have changed"


def test_a_target_encoding_is_kept_only_for_the_same_rows(fit):
    first, again, other = (fit({"columns": {"carrier": ["target"]}}, rows(seed)) for seed in (0, 0, 1))
    assert reuse.obstacle(first, again) is None
    assert "uses `target`" in reuse.obstacle(first, other)
