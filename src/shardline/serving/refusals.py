"""Why a request gets no prediction, and the responses that say so."""

import asyncio
import json
from collections.abc import Mapping
from contextlib import suppress
from http import HTTPStatus

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from shardline.spec.urls import redacted
from shardline.wording import shortened

JSON = "application/json"
_LONGEST_TEXT = 1000
_SECONDS_TO_LINGER = 2


class RequestError(Exception):
    """A request is refused. `row` counts from 0."""

    def __init__(
        self,
        problem: str,
        status: int = HTTPStatus.BAD_REQUEST,
        *,
        row: int | None = None,
        column: str | None = None,
        headers: Mapping[str, str] = {},
    ) -> None:
        super().__init__(problem)
        self.status = status
        self.row = row
        self.column = column
        self.headers = headers

    @classmethod
    def at(cls, problem: str, row: int | None, column: str | None) -> "RequestError":
        """An error whose message starts with its place."""
        place = []
        if row is not None:
            place.append(f"row {row}")
        if column is not None:
            place.append(f"column {column!r}")
        message = f"{', '.join(place)}: {problem}" if place else problem
        return cls(message, row=row, column=column)

    def response(self) -> Response:
        return Response(self._body(), self.status, self.headers, JSON)

    def _body(self) -> str:
        # Both texts may repeat what the client sent. The standard encoder can escape a lone surrogate in them.
        document: dict[str, str | int] = {"error": redacted(shortened(str(self), _LONGEST_TEXT))}
        if self.row is not None:
            document["row"] = self.row
        if self.column is not None:
            document["column"] = shortened(self.column, _LONGEST_TEXT)
        return json.dumps(document)


class UnreadRequestError(RequestError):
    """A request is refused before all of its body has arrived."""

    def response(self) -> Response:
        return _LingeringResponse(self._body(), self.status, {**self.headers, "connection": "close"}, JSON)


class _LingeringResponse(Response):
    """Answers at once, and then discards the rest of the request for a moment before the connection is closed.

    Most clients read nothing until they have sent everything, and would see only a broken pipe.
    """

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        await send({"type": "http.response.body", "body": self.body, "more_body": True})
        with suppress(TimeoutError):
            async with asyncio.timeout(_SECONDS_TO_LINGER):
                while (await receive()).get("more_body"):
                    pass
        await send({"type": "http.response.body"})


def check_row_count(count: int, most: int) -> None:
    if count == 0:
        raise RequestError("the request has no rows; send at least one")
    if count > most:
        problem = f"the request has {count:,} rows, and the limit is {most:,}; send fewer, or raise --max-rows"
        raise RequestError(problem, HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
