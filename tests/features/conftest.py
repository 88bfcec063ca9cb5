"""Plans fitted in memory, so that a property test can try many."""

import pyarrow as pa
import pytest

from shardline.testing import plans


@pytest.fixture(scope="session")
def fit():
    """Fits a `features` section on a table that is cut into chunks, and stores the plan and reads it back."""

    def run(features, table, cuts=(), label=plans.BINARY_LABEL):
        return plans.stored_and_read(plans.fit_in_memory(features, table, cuts, label))

    return run


@pytest.fixture
def apply(fit):
    """The feature that a chain makes of `values`, when fitted on `train` (by default, the same)."""

    def run(chain, values, train=None):
        plan = fit({"columns": {"x": chain}}, pa.table({"x": values if train is None else train}), cuts=[1, 3])
        return plan.transform(pa.table({"x": values}))["x"]

    return run
