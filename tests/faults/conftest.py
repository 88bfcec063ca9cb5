import json

import pytest
from support.faults import Night, Result


@pytest.fixture(scope="session")
def undisturbed(tmp_path_factory):
    night = Night(tmp_path_factory.mktemp("clean"))
    with night.started() as process:
        out, err = process.communicate()
    assert process.returncode == 0, err
    return Result.of(json.loads(out)["steps"]), night.operations()


@pytest.fixture
def clean(undisturbed):
    return undisturbed[0]


@pytest.fixture
def operations(undisturbed):
    """The paths of a clean run's file operations, in order."""
    return undisturbed[1]


@pytest.fixture
def night(tmp_path):
    return Night(tmp_path)
