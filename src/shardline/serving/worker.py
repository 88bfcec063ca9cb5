"""One process that answers requests."""

import gc
import signal
import socket
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import uvicorn

from shardline.serving.connections import bounded_protocol
from shardline.serving.endpoints import Endpoints
from shardline.serving.example import example_row
from shardline.serving.following import Follower
from shardline.serving.log_writer import LogWriter
from shardline.serving.metrics import Metrics
from shardline.serving.settings import ServeSettings

# Longer than the 60 s after which load balancers drop an idle connection, so that none reuses one that we are closing.
_IDLE_SECONDS = 75
# The application's own timeout comes first, since it can say what went wrong.
_SECONDS_AFTER_TIMEOUT = 1
_BACKLOG = 2048


@dataclass(frozen=True)
class Ready:
    """What a worker has loaded."""

    name: str
    versions: str
    follows: bool
    example_row: dict[str, Any]


def work(settings: ServeSettings, listener: socket.socket, on_ready: Callable[[Ready], None]) -> None:
    """Load the model, and answer on a bound socket until SIGTERM or Ctrl-C. Then finish the requests and the log."""
    gc.freeze()  # What the imports made stays, so that collecting an old model is quick.
    metrics = Metrics(shared=settings.workers > 1)
    follower = Follower(settings.model, settings.canary, metrics)
    log = LogWriter(settings.log, metrics) if settings.log else None
    server = _server(Endpoints(follower, settings.limits, metrics, log), settings.limits.seconds)

    # uvicorn has handlers only while it runs, and then raises the signal again for those that were there before.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, server.handle_exit)
    follower.start()
    listener.listen(_BACKLOG)
    on_ready(_ready(follower))
    try:
        server.run([listener])
    finally:
        if log:
            log.close()


def _server(endpoints: Endpoints, timeout: float) -> uvicorn.Server:
    patience = timeout + _SECONDS_AFTER_TIMEOUT
    config = uvicorn.Config(
        endpoints.application(),
        http=bounded_protocol(patience),
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        backlog=_BACKLOG,
        timeout_keep_alive=_IDLE_SECONDS,
        timeout_graceful_shutdown=round(patience),
    )
    return uvicorn.Server(config)


def _ready(follower: Follower) -> Ready:
    served = follower.served[0]
    return Ready(served.name, follower.describe(), follower.follows, example_row(served.scorer))
