"""The contract suite of all databases. SHARDLINE_TEST_DATABASE runs it on one that takes long to install instead."""

import os
from pathlib import Path

import pytest
from support import databases, engines

_LONG_TO_INSTALL = ("mysql", "spark", "trino")
_ROUTES_OF_MAKE_TEST = ("", "duckdb", "postgresql", "sqlite")


def _route_of(item):
    return item.callspec.params.get("route", "") if hasattr(item, "callspec") else ""


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    chosen = os.environ.get("SHARDLINE_TEST_DATABASE")
    deselected = []
    for item in items:
        if item.path.parent != Path(__file__).parent:
            continue
        route = _route_of(item)
        kind = route.partition("-")[0]
        is_wanted = kind == chosen if chosen else kind not in _LONG_TO_INSTALL
        if not is_wanted:
            deselected.append(item)
        elif route not in _ROUTES_OF_MAKE_TEST and item.path.name != "test_jdbc.py":
            item.add_marker(pytest.mark.slow)

    config.hook.pytest_deselected(items=deselected)
    items[:] = [item for item in items if item not in deselected]


@pytest.fixture(scope="session")
def postgresql():
    with databases.PostgreSQL.running() as server:
        yield server


@pytest.fixture(scope="session")
def mariadb():
    with databases.MariaDB.running() as server:
        yield server


@pytest.fixture(scope="session")
def mysql():
    with databases.MySQL.running() as server:
        yield server


@pytest.fixture(scope="session")
def trino(tmp_path_factory):
    with engines.trino(tmp_path_factory.mktemp("trino")) as server:
        yield server


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    with engines.spark(tmp_path_factory.mktemp("spark")) as server:
        yield server


@pytest.fixture(params=databases.ROUTES)
def route(request, tmp_path_factory):
    """Each way to each database. A test that suits only some names them with `databases.only`."""
    kind, _, jdbc = request.param.partition("-")
    if request.param in databases.SERVERS:
        server = request.getfixturevalue(kind)
        return server.jdbc if jdbc else server.native
    make = {"h2": databases.h2, "duckdb": databases.duck, "sqlite": databases.sqlite}[kind]
    return make(tmp_path_factory.mktemp(kind))


@pytest.fixture
def shop(route):
    in_utc = ["SET time_zone = '+00:00'"] if route.is_mysql else []  # Its TIMESTAMP is an instant.
    route.execute("; ".join([*in_utc, *databases.orders(kind=route.kind)]))
    return route
