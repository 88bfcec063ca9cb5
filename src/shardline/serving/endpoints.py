"""The routes, and the path that every request for predictions takes."""

import os
import time
from collections.abc import Callable, Mapping
from functools import partial
from http import HTTPStatus
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from shardline.errors import InputError, unknown
from shardline.serving import open_inference, predict
from shardline.serving.admission import Admission
from shardline.serving.answers import Answer
from shardline.serving.following import Follower, Served
from shardline.serving.log_rows import LogRows
from shardline.serving.log_writer import Entry, LogWriter
from shardline.serving.metrics import Metrics
from shardline.serving.refusals import RequestError, UnreadRequestError
from shardline.serving.rows import RowError
from shardline.serving.settings import Limits
from shardline.serving.trouble import Trouble, cause
from shardline.serving.unknown_values import UnknownValues

_VERSION_HEADER = "shardline-version"
_ROUTING_HEADER = "shardline-routing-key"
_ID_HEADER = "x-request-id"
# The id is repeated in each row of the log.
_LONGEST_ID = 200

_Answering = Callable[[Served, bytes, Mapping[str, str], int], Answer]


class Endpoints:
    def __init__(self, follower: Follower, limits: Limits, metrics: Metrics, log: LogWriter | None) -> None:
        self._follower = follower
        self._most_rows = limits.rows
        self._admission = Admission(limits)
        self._metrics = metrics
        self._log = log
        self._log_rows = LogRows()
        self._failing = Trouble()
        self._unknown_values = UnknownValues(metrics)

    def application(self) -> Starlette:
        routes = [Route("/predict", self._predict, methods=["POST"])]
        for model in ("/v2/models/{name}", "/v2/models/{name}/versions/{version}"):
            routes.append(Route(f"{model}/infer", self._infer, methods=["POST"]))
            routes.append(Route(f"{model}/ready", self._model_ready))
            routes.append(Route(model, self._model_metadata))
        routes += [
            Route("/", self._overview),
            Route("/metrics", self._exposition),
            Route("/v2", _constant(open_inference.SERVER_METADATA)),
            # The port opens only when a model is loaded, and from then on there always is one.
            Route("/v2/health/live", _constant({"live": True})),
            Route("/v2/health/ready", _constant({"ready": True})),
        ]
        return Starlette(routes=routes, exception_handlers={HTTPException: _no_route, RequestError: _refuse})

    async def _predict(self, request: Request) -> Response:
        return await self._respond(request, "predict", predict.answer)

    async def _infer(self, request: Request) -> Response:
        return await self._respond(request, "v2", open_inference.answer)

    async def _model_ready(self, request: Request) -> Response:
        return JSONResponse({"name": self._named(request, self._follower.served[0]).name, "ready": True})

    async def _model_metadata(self, request: Request) -> Response:
        versions = [served.version for served in self._follower.served]
        return JSONResponse(open_inference.model_metadata(self._named(request, self._follower.served[0]), versions))

    async def _overview(self, request: Request) -> Response:
        served = self._follower.served
        return JSONResponse({"name": served[0].name, "versions": [_about(one) for one in served]})

    def _exposition(self, request: Request) -> Response:
        return Response(self._metrics.exposition(), media_type=CONTENT_TYPE_LATEST)

    def _named(self, request: Request, default: Served) -> Served:
        """The version that the path names, or else the default."""
        name = request.path_params.get("name", default.name)
        version = request.path_params.get("version")
        if name != default.name:
            raise UnreadRequestError(unknown("model", name[:100], [default.name]), HTTPStatus.NOT_FOUND)
        if version is None:
            return default
        for served in self._follower.served:
            if served.version == version:
                return served
        problem = f"version {version!r} is not served; this server has {self._follower.describe()}"
        raise UnreadRequestError(problem, HTTPStatus.NOT_FOUND)

    async def _respond(self, request: Request, protocol: str, answering: _Answering) -> Response:
        started = time.perf_counter()
        served = self._follower.pick(request.headers.get(_ROUTING_HEADER))
        try:
            served = self._named(request, served)
            response = await self._score(request, served, answering)
            self._metrics.latency.labels(protocol, served.version).observe(time.perf_counter() - started)
        except Exception as error:
            response = self._as_refusal(error).response()
        response.raw_headers.append((_VERSION_HEADER.encode(), served.version.encode()))
        self._metrics.requests.labels(protocol, served.version, int(response.status_code)).inc()
        return response

    async def _score(self, request: Request, served: Served, answering: _Answering) -> Response:
        request_id = request.headers.get(_ID_HEADER) or os.urandom(16).hex()
        with self._admission.admitted() as deadline:
            body = await self._admission.read_body(request, deadline)
            work = partial(self._answer, answering, served, body, request.headers, request_id)
            answer, entry = await self._admission.run(work, len(body), deadline)

        if self._log and entry:
            self._log.add(entry)
        self._metrics.rows.labels(served.version).inc(answer.row_count)
        self._unknown_values.record(answer.scored, served.version, answer.request_id or request_id)
        headers = answer.headers if answer.request_id else {**answer.headers, _ID_HEADER: request_id}
        return Response(answer.body, headers=headers, media_type=answer.media_type)

    def _answer(
        self, answering: _Answering, served: Served, body: bytes, headers: Mapping[str, str], request_id: str
    ) -> tuple[Answer, Entry | None]:
        """All the work that grows with the rows."""
        answer = answering(served, body, headers, self._most_rows)
        request_id = answer.request_id or request_id
        if len(request_id) > _LONGEST_ID:
            raise RequestError(f"the request's id has {len(request_id):,} characters, and the limit is {_LONGEST_ID}")
        if self._log is None:
            return answer, None
        sent_rows = self._log_rows.of(answer.sent_rows(), served.scorer, answer.are_inputs)
        rows = (sent | joined for sent, joined in zip(sent_rows, answer.scored.joined, strict=True))
        return answer, Entry.of(request_id, served.version, rows, answer.scored.predictions)

    def _as_refusal(self, error: Exception) -> RequestError:
        if isinstance(error, RequestError):
            return error
        if isinstance(error, RowError):
            return RequestError(str(error), row=error.row, column=error.column)
        if isinstance(error, InputError):
            return RequestError(str(error))
        self._failing.warn(f"a request failed with {type(error).__name__}", cause(error))
        return RequestError("the server failed; its own output says why", HTTPStatus.INTERNAL_SERVER_ERROR)


def _about(served: Served) -> dict[str, Any]:
    return {
        "version": served.version,
        "share": served.choice.share,
        "task": served.scorer.model.description.task,
        "classes": served.scorer.model.description.classes,
        "columns": {column.name: column.kind for column in served.scorer.columns},
    }


def _constant(document: Mapping[str, Any]) -> Callable[[Request], Any]:
    async def endpoint(request: Request) -> Response:
        return JSONResponse(document)

    return endpoint


async def _refuse(request: Request, error: Exception) -> Response:
    assert isinstance(error, RequestError)
    return error.response()


async def _no_route(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    path = request.scope["path"]
    headers = error.headers or {}
    if error.status_code == HTTPStatus.METHOD_NOT_ALLOWED:
        problem = f"{path} does not take {request.method}; use {headers['Allow']}"
    else:
        problem = f"there is no {path}; POST rows to /predict"
    return UnreadRequestError(problem, error.status_code, headers=headers).response()
