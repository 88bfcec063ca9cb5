import pytest

from shardline.joins import cells


@pytest.fixture(params=["direct", "shuffled"])
def either_way(request, monkeypatch):
    """Both ways of bringing rows together. With room for a few rows only, small tables are cut into many cells."""
    if request.param == "shuffled":
        monkeypatch.setattr(cells, "MOST_ROWS", 4)
