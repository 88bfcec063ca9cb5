import pytest

from shardline.joins import cells, routes


@pytest.fixture(params=["direct", "hashed cells", "hot keys"])
def any_route(request, monkeypatch):
    """Each way of bringing rows together. With room for a few rows only, small tables are cut into many cells."""
    if request.param != "direct":
        monkeypatch.setattr(routes, "_MOST_REREADING", 0)
        monkeypatch.setattr(cells, "MOST_ROWS", 4 if request.param == "hot keys" else 160)
