"""The bounds on a request's size and time, and on how many are in hand."""

import asyncio
import json
import threading

import pytest
from support.our_server import our_server, reply_on

from shardline.serving.admission import Admission
from shardline.serving.refusals import RequestError
from shardline.serving.settings import Limits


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


def test_the_default_limits_let_a_large_batch_in(server, rows, predicted):
    assert server.predict(rows * 5).json["predictions"] == predicted["2"] * 5


def test_the_loop_goes_on_while_batches_are_scored_and_gives_up_those_that_take_too_long():
    """The loop is what answers health checks. Work that waits for it could never end if it ran there."""
    admission = Admission(Limits(body_bytes=10**6, rows=10, seconds=60, requests=10))
    released = threading.Event()
    late_work = []

    async def main():
        now = asyncio.get_running_loop().time()
        batches = [asyncio.create_task(admission.run(lambda: released.wait(20), 10**6, now + 60)) for _ in range(4)]
        await asyncio.sleep(0)
        with pytest.raises(RequestError, match="not scored within") as caught:
            await admission.run(lambda: late_work.append("done"), 10**6, now + 0.01)
        released.set()
        return caught.value.status, await asyncio.gather(*batches)

    assert asyncio.run(main()) == (408, [True] * 4)
    assert late_work == []
