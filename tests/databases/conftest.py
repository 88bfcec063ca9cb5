"""The contract suite of all databases. SHARDLINE_TEST_DATABASE runs it on one that takes long to install instead."""

import os
from pathlib import Path

import pytest
from support import databases, engines

_SLOW = ("mysql", "spark", "trino")


def pytest_collection_modifyitems(config, items):
    chosen = os.environ.get("SHARDLINE_TEST_DATABASE")

    def is_wanted(item):
        if item.path.parent != Path(__file__).parent:
            return True
        route = item.callspec.params.get("route", "") if hasattr(item, "callspec") else ""
        kind = route.partition("-")[0]
        return kind == chosen if chosen else kind not in _SLOW

    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)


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
