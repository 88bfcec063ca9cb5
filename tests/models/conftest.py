import pytest
from support import models


@pytest.fixture(scope="session")
def child():
    """Calls a module-level function in the one process that imports the frameworks."""
    with models.one_process() as pool:
        yield lambda function, *args: pool.submit(function, *args).result()


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """A folder whose data and shards the tests share through the cache."""
    return tmp_path_factory.mktemp("parcels")
