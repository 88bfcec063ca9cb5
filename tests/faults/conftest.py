import json

import pytest
from support.faults import Night, result


@pytest.fixture(scope="session")
def undisturbed(tmp_path_factory):
    night = Night(tmp_path_factory.mktemp("clean"))
    with night.started() as process:
        out, err = process.communicate()
    assert process.returncode == 0, err
    return result(json.loads(out)["steps"]), night.operations()


@pytest.fixture
def clean(undisturbed):
    return undisturbed[0]


@pytest.fixture
def operations(undisturbed):
    """The paths of a clean run's file operations, in order."""
    return undisturbed[1]
