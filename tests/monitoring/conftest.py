import pytest
from support.nightly import new_job

import shardline


@pytest.fixture(scope="session")
def churn(tmp_path_factory):
    """A job on made-up customers, and its one run. `region` may drift freely."""
    job = new_job(tmp_path_factory.mktemp("churn"), rows=6000, gates={"columns": {"region": {"max_drift": 1}}})
    return job, job.run(features__exclude=["customer_id", "tier", "spend"])


@pytest.fixture
def monitor(churn):
    """Monitors a table, by default with the published churn model."""

    def run(table, model=churn[0].models, **options):
        return shardline.monitor(model, table, **{"report": None, **options})

    return run
