import pytest
from support import databases


@pytest.fixture(scope="session")
def postgresql():
    with databases.PostgreSQL.running() as server:
        yield server


@pytest.fixture(scope="session")
def mariadb():
    with databases.MariaDB.running() as server:
        yield server


@pytest.fixture(params=databases.ROUTES)
def route(request, tmp_path_factory):
    """Each way to each database. A test that suits only some names them with `databases.only`."""
    kind, _, jdbc = request.param.partition("-")
    if kind in ("postgresql", "mariadb"):
        server = request.getfixturevalue(kind)
        return server.jdbc if jdbc else server.native
    make = {"h2": databases.h2, "duckdb": databases.duck, "sqlite": databases.sqlite}[kind]
    return make(tmp_path_factory.mktemp(kind))


@pytest.fixture
def shop(route):
    in_utc = ["SET time_zone = '+00:00'"] if route.kind == "mariadb" else []  # Its TIMESTAMP is an instant.
    route.execute("; ".join([*in_utc, *databases.orders()]))
    return route
