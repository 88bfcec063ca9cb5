import shutil

import numpy as np
import pytest
from support.data import replaced
from support.nightly import new_job, tonight
from support.shop import Shop
from support.stores import bucket, gcs, gcs_server, minio_server, s3  # noqa: F401


@pytest.fixture(scope="session")
def five_nights(tmp_path_factory):
    """The job after five nights, what each night gave, and a copy of its repository after the second."""
    job, nights = new_job(tmp_path_factory.mktemp("nights")), []
    nights += [job.run(tonight(1)), job.run(tonight(2))]
    shutil.copytree(job.folder / "models", job.folder / "after-night-2")
    table = tonight(3)
    nights.append(job.refusal(replaced(table, "age", [age and f"{age} years" for age in table["age"].to_pylist()])))
    table = tonight(4)
    nights.append(job.refusal(replaced(table, "churned", np.random.default_rng(0).permutation(table["churned"]))))
    nights.append(job.run(tonight(5)))
    return job, nights


@pytest.fixture
def served(five_nights, tmp_path):
    """A job with an empty root, whose repository holds the first two nights' models."""
    shutil.copytree(five_nights[0].folder / "after-night-2", tmp_path / "models")
    return new_job(tmp_path)


@pytest.fixture(scope="session")
def two_shop_nights(tmp_path_factory):
    """The job with joins after two nights, and what each night gave."""
    shop = Shop(tmp_path_factory.mktemp("shop")).write()
    return shop, [shop.run(0), shop.run(1)]
