"""The child's side of `process`: read one request from stdin, answer on stdout, and wait to be ended.

Each message to the parent is a pickled pair of a `Kind` and its content.
"""

import ctypes
import os
import pickle
import signal
import sys
import threading
import traceback
from enum import Enum, auto
from pkgutil import resolve_name
from typing import IO, Any

from shardline import progress
from shardline.compute import startup
from shardline.errors import InputError, ShardlineError
from shardline.store import failures

_PR_SET_PDEATHSIG = 1


class Kind(Enum):
    UPDATE = auto()
    NOTICE = auto()
    RESULT = auto()
    ERROR = auto()
    EXIT = auto()
    """No child sends this. It stands for the end of a child's messages."""


class _Parent(progress.Watcher):
    def __init__(self, channel: IO[bytes]) -> None:
        self._channel = channel
        self._lock = threading.Lock()

    def update(self, activity: str, done: int, total: int) -> None:
        self.send(Kind.UPDATE, (activity, done, total))

    def notice(self, text: str) -> None:
        self.send(Kind.NOTICE, text)

    def send(self, kind: Kind, content: Any) -> None:
        with self._lock:
            self._channel.write(pickle.dumps((kind, content)))
            self._channel.flush()


def command_to_serve(module: str) -> list[str]:
    """The command line that calls a module's `serve`, with the working folder kept off the import path."""
    return [sys.executable, "-P", "-c", f"from {module} import serve; serve()"]


def follow_parent() -> None:
    """Leave Ctrl-C to the parent, and on Linux die with it, even while native code holds the interpreter's lock."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def serve() -> None:
    parent = _Parent(os.fdopen(os.dup(sys.stdout.fileno()), "wb"))
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # What libraries print must not end up among the messages.
    follow_parent()
    startup.claim_child()

    with startup.collection_paused():
        name, args = pickle.load(sys.stdin.buffer)
    parent_watch = threading.Thread(target=_exit_with_parent, daemon=True)
    parent_watch.start()
    try:
        with progress.watched_by(parent), failures.explained():
            with startup.collection_paused():
                function = resolve_name(name)
            parent.send(Kind.RESULT, function(*args))
    except Exception as error:
        parent.send(Kind.ERROR, _for_parent(name, error))
    parent_watch.join()  # Its peers may still need this process's sockets.


def _for_parent(function: str, error: Exception) -> ShardlineError:
    """An error that the parent can unpickle without the libraries that ran here."""
    if isinstance(error, ShardlineError):
        return error
    if isinstance(error, OSError):
        return ShardlineError(str(error))
    if isinstance(error, ModuleNotFoundError) and error.name in ("keras", "tensorflow"):
        remedy = "in a pod, name shardline-tensorflow as this step's `image` under `resources.steps`"
        return InputError(f"this model or its features need TensorFlow, which is not installed; {remedy}")
    summary = traceback.format_exception_only(error)[0].splitlines()[0]
    return ShardlineError(f"{function} failed: {summary}\n{''.join(traceback.format_exception(error))}")


def _exit_with_parent() -> None:
    os.read(0, 1)  # Returns when the parent's end of the pipe closes, even after kill -9.
    os._exit(1)
