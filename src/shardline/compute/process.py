"""Calling a function in a fresh Python process.

TensorFlow always runs this way. Its log noise stays off the terminal, its memory goes back when it is done,
and what it loads cannot lean on anything that the caller's process holds.
"""

import os
import pickle
import queue
import signal
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from importlib import import_module
from typing import IO, Any

from shardline import progress
from shardline.errors import ShardlineError

_QUIET = {"TF_CPP_MIN_LOG_LEVEL": "2", "KERAS_BACKEND": "tensorflow"}


def call(function: str, *args: Any) -> Any:
    """Call `module:name`, which the caller need not import, and return what it returns."""
    return call_together(function, args, [{}])[0]


def call_together(function: str, args: Sequence[Any], environments: Sequence[Mapping[str, str]]) -> list[Any]:
    """Call a function in one process per environment. When one fails, the others are stopped."""
    events: queue.SimpleQueue[tuple[int, str, Any]] = queue.SimpleQueue()
    with ExitStack() as stack:
        children = [
            stack.enter_context(_Child(index, environment, events)) for index, environment in enumerate(environments)
        ]
        for child in children:
            child.send((function, args))
        results: dict[int, Any] = {}
        while len(results) < len(children):
            index, kind, content = events.get()
            if kind == "update":
                progress.update(*content)
            elif kind == "result":
                results[index] = content
            elif kind == "error":
                raise content
            elif index not in results:
                raise ShardlineError(children[index].obituary(function))
        return [results[index] for index in range(len(children))]


class _Child:
    def __init__(self, index: int, environment: Mapping[str, str], events: queue.SimpleQueue[Any]) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed in __exit__)
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"import {__name__} as child; child.serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=None if os.environ.get("SHARDLINE_DEBUG") else self._log,
            env={**os.environ, **_QUIET, **environment},
        )
        self._listener = threading.Thread(target=self._listen, args=(index, events), daemon=True)
        self._listener.start()

    def __enter__(self) -> "_Child":
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._listener.join()
        with suppress(BrokenPipeError), self._log, self._process:
            pass

    def send(self, request: Any) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError):  # The listener reports a child that died early.
            pickle.dump(request, self._process.stdin)
            self._process.stdin.flush()

    def obituary(self, function: str) -> str:
        status = self._process.wait()
        cause = f"ended with status {status}"
        if status < 0:
            cause = f"was killed by {signal.Signals(-status).name}"
            cause += ", perhaps for want of memory" if status == -signal.SIGKILL else ""
        self._log.seek(0)
        tail = self._log.read().decode(errors="replace").splitlines()[-30:]
        return "\n".join([f"the process that ran {function} {cause}", *tail])

    def _listen(self, index: int, events: queue.SimpleQueue[Any]) -> None:
        assert self._process.stdout
        try:
            with suppress(EOFError, pickle.UnpicklingError):
                while True:
                    events.put((index, *pickle.load(self._process.stdout)))
        finally:
            events.put((index, "exit", None))


class _Forwarder(progress.Watcher):
    def __init__(self, channel: IO[bytes]) -> None:
        self._channel, self._lock = channel, threading.Lock()

    def update(self, activity: str, done: int, total: int) -> None:
        self.send("update", (activity, done, total))

    def send(self, kind: str, content: Any) -> None:
        with self._lock:
            self._channel.write(pickle.dumps((kind, content)))
            self._channel.flush()


def serve() -> None:
    """The child's side: read one request, answer it, and wait to be ended."""
    parent = _Forwarder(os.fdopen(os.dup(1), "wb"))
    os.dup2(2, 1)  # What libraries print must not end up among the messages.
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent decides what Ctrl-C means.
    function, args = pickle.load(sys.stdin.buffer)
    orphaned = threading.Thread(target=_exit_with_parent, daemon=True)
    orphaned.start()
    module, name = function.split(":")
    try:
        with progress.watched_by(parent):
            parent.send("result", getattr(import_module(module), name)(*args))
    except ShardlineError as error:
        parent.send("error", error)
    except Exception:
        parent.send("error", ShardlineError(f"{function} failed:\n{traceback.format_exc()}"))
    orphaned.join()  # Its peers may still need this process's sockets.


def _exit_with_parent() -> None:
    os.read(0, 1)  # Returns when the parent's end of the pipe closes, even after kill -9.
    os._exit(1)
