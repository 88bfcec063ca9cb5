"""The limits that a request is held to, from its first byte until it has been scored."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http import HTTPStatus
from typing import TypeVar

from starlette.requests import ClientDisconnect, Request

from shardline.serving.refusals import RequestError, UnreadRequestError
from shardline.serving.settings import Limits
from shardline.wording import length_of_time

T = TypeVar("T")

# A body up to this size holds a few rows, and handing them to a thread would cost about as much as scoring them.
_MOST_BYTES_SCORED_IN_LOOP = 4096
# One converts rows while the other is in the runtime. More would only take the interpreter's lock from the loop.
_SCORING_THREADS = 2
_RETRY_SOON = {"retry-after": "1"}


class Admission:
    """Only the event loop's thread may call it."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._threads = ThreadPoolExecutor(_SCORING_THREADS, "scoring")
        self._admitted = 0

    @contextmanager
    def admitted(self) -> Iterator[float]:
        """Take a place among the requests in hand. Gives the deadline, on the loop's clock."""
        if self._admitted >= self._limits.requests:
            problem = f"the server has {self._limits.requests:,} requests in hand; try again, or raise --max-requests"
            raise UnreadRequestError(problem, HTTPStatus.TOO_MANY_REQUESTS, headers=_RETRY_SOON)
        self._admitted += 1
        try:
            yield asyncio.get_running_loop().time() + self._limits.seconds
        finally:
            self._admitted -= 1

    async def read_body(self, request: Request, deadline: float) -> bytes:
        if request.headers.get("content-encoding", "identity") != "identity":
            raise UnreadRequestError("the body is compressed; send it as it is", HTTPStatus.UNSUPPORTED_MEDIA_TYPE)
        self._check_size(int(request.headers.get("content-length", 0)))
        body = bytearray()
        try:
            async with asyncio.timeout_at(deadline):
                async for chunk in request.stream():
                    body += chunk
                    self._check_size(len(body))
        except TimeoutError:
            problem = f"the body did not arrive within {length_of_time(self._limits.seconds)}"
            raise UnreadRequestError(problem, HTTPStatus.REQUEST_TIMEOUT) from None
        except ClientDisconnect:
            raise RequestError("the client left before it had sent the body") from None
        return bytes(body)

    async def run(self, work: Callable[[], T], body_bytes: int, deadline: float) -> T:
        """Do the work for a body: in a thread if it is large, so that the loop stays free for health checks."""
        if body_bytes <= _MOST_BYTES_SCORED_IN_LOOP:
            return work()
        try:
            async with asyncio.timeout_at(deadline):
                return await asyncio.get_running_loop().run_in_executor(self._threads, work)
        except TimeoutError:
            problem = f"the rows were not scored within {length_of_time(self._limits.seconds)}"
            remedy = "send fewer, try again, or raise --timeout"
            raise RequestError(f"{problem}; {remedy}", HTTPStatus.REQUEST_TIMEOUT, headers=_RETRY_SOON) from None

    def _check_size(self, size: int) -> None:
        if size > self._limits.body_bytes:
            problem = f"the body is over the limit of {self._limits.body_bytes:,} bytes"
            remedy = "send fewer rows, or raise --max-body"
            raise UnreadRequestError(f"{problem}; {remedy}", HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
