import pytest
from support.lakehouse import Delta, Iceberg


@pytest.fixture
def make(tmp_path, monkeypatch):
    """Makes a table of a given kind, which exists from its first `append`."""

    def made(kind, folder=None, partition_by=()):
        table = kind(folder or tmp_path / "lake/orders", tmp_path, partition_by)
        for name, value in getattr(table, "variables", {}).items():
            monkeypatch.setenv(name, value)
        return table

    return made


@pytest.fixture(params=[Delta, Iceberg], ids=lambda kind: kind.format)
def kind(request):
    return request.param


@pytest.fixture
def table(make, kind):
    """A table of each format, partitioned by day."""
    return make(kind, partition_by=["day"])
