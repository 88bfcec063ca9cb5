"""Starting the server."""

import errno
import socket
from collections.abc import Callable
from functools import partial

from shardline.errors import InputError
from shardline.serving.settings import ServeSettings
from shardline.serving.supervisor import supervise
from shardline.serving.worker import Ready, work

_LOOPBACK_BY_WILDCARD = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def serve(settings: ServeSettings, on_ready: Callable[[str, Ready], None]) -> None:
    """Answer requests until SIGTERM or Ctrl-C. `on_ready` gets the server's URL, and what it has loaded."""
    run = supervise if settings.workers > 1 else work
    with _bind(settings.host, settings.port) as listener:
        run(settings, listener, partial(on_ready, _url(listener)))


def _bind(host: str, port: int) -> socket.socket:
    """A socket that does not listen yet: a port in use is found at once, but ours opens only when we can answer."""
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        if error.errno == errno.EADDRINUSE:
            raise InputError(f"port {port} of {host} is in use; choose another with --port") from None
        raise InputError(f"cannot listen on port {port} of {host}: {error.strerror}; see --host and --port") from None
    return listener


def _url(listener: socket.socket) -> str:
    """At which this machine reaches the server."""
    host, port = listener.getsockname()[:2]
    host = _LOOPBACK_BY_WILDCARD.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
