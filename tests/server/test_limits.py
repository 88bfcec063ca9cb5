"""The bounds on a request's size and time, and on how many are in hand."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.our_server import our_server, reply_on


@pytest.fixture(scope="module")
def strict(two_nights, tmp_path_factory):
    flags = ["--max-body", "10kB", "--max-rows", 5, "--max-requests", 2, "--timeout", "2s"]
    with our_server(tmp_path_factory.mktemp("strict"), two_nights.models / "2", *flags) as running:
        yield running


def test_rows_up_to_the_limit_are_scored_and_more_are_refused(strict, rows):
    strict.predict(rows[:5])
    reply = strict.ask("/predict", {"rows": rows[:6]})
    assert reply.status == 413
    assert "6 rows, and the limit is 5" in reply.json["error"]


def test_a_body_up_to_the_limit_is_read_and_a_larger_one_is_refused(strict, rows):
    body = json.dumps({"rows": rows[:1]}).encode()
    assert strict.ask("/predict", body.ljust(10_000)).status == 200
    assert strict.ask("/predict", iter([body, b" " * 100])).status == 200
    for too_large in (body.ljust(10_001), body.ljust(20_000_000), iter([b" " * 1000] * 5000)):
        reply = strict.ask("/predict", too_large)
        assert reply.status == 413
        assert "--max-body" in reply.json["error"]


def test_a_body_that_is_declared_too_large_is_not_waited_for(strict):
    with strict.connect() as connection:
        connection.sendall(b"POST /predict HTTP/1.1\r\nHost: test\r\nContent-Length: 10000000000\r\n\r\n")
        assert reply_on(connection).status == 413


def test_slow_clients_hold_their_places_only_until_the_timeout(strict, rows):
    with strict.connect() as slow_headers, strict.begin_request(100) as first, strict.begin_request(100) as second:
        slow_headers.sendall(b"POST /predict HTTP/1.1\r\nHost:")
        refused = strict.ask("/predict", {"rows": rows[:1]})
        assert (refused.status, refused.headers["Retry-After"]) == (429, "1")
        assert strict.ask("/v2/health/ready").status == 200

        assert [reply_on(first).status, reply_on(second).status] == [408, 408]
        assert slow_headers.recv(1) == b""
    strict.predict(rows[:1])


def test_endless_headers_end_the_connection(server):
    with server.connect() as connection:
        connection.sendall(b"POST /predict HTTP/1.1\r\nX-Long: ")
        with pytest.raises(ConnectionError):
            connection.sendall(b"x" * 50_000_000)


def test_health_checks_are_answered_while_a_batch_is_scored(server, rows):
    body = json.dumps({"rows": rows * 5}).encode()
    scored_before = server.metric("rows_total")
    with server.begin_request(len(body)) as connection, ThreadPoolExecutor(1) as pool:
        connection.sendall(body)
        batch = pool.submit(reply_on, connection)
        answered = 0
        while not batch.done():
            assert server.ask("/v2/health/live").status == 200
            answered += 1
    assert batch.result().status == 200
    assert server.metric("rows_total") == scored_before + 10_000
    assert answered > 1


def test_a_batch_that_takes_too_long_is_given_up(two_nights, rows, tmp_path):
    with our_server(tmp_path, two_nights.models, "--timeout", "5ms") as server:
        reply = server.ask("/predict", {"rows": rows * 5})
        assert reply.status == 408
        assert server.metric("rows_total") == 0
