"""Calling a function in a fresh Python process.

TensorFlow and PyTorch always run this way. Their log noise stays off the terminal, their memory goes back when they
are done, and what they load cannot lean on anything that the caller's process holds.
"""

import ctypes
import math
import os
import pickle
import queue
import signal
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import IO, Any, TypeVar

from shardline import progress
from shardline.errors import InputError, ShardlineError
from shardline.store import failures

T = TypeVar("T")

_QUIET = {"TF_CPP_MIN_LOG_LEVEL": "2", "KERAS_BACKEND": "tensorflow"}
# PyTorch's idle threads otherwise spin so long that, on a busy machine, they take the cores from the working ones.
_DEFAULTS = {"GOMP_SPINCOUNT": "2000"}
_TICK = 1.0
_PR_SET_PDEATHSIG = 1


@dataclass(frozen=True)
class Patience:
    """How many seconds a process may go without reporting progress."""

    at_first: float
    later: float


def call(function: Callable[..., T] | str, *args: Any) -> T:
    """Call a module-level function, or a `module:name` that the caller must not import.

    It sees no GPU, whose TF32 arithmetic is too coarse for what must match an export. Only a network's workers do.
    """
    name = function if isinstance(function, str) else f"{function.__module__}:{function.__name__}"
    return call_together(name, {f"the process that ran {name}": args}, environment={"CUDA_VISIBLE_DEVICES": ""})[0]


def call_if(apart: bool, function: Callable[..., T], *args: Any) -> T:
    """For work that loads TensorFlow only sometimes, and otherwise needs no process of its own."""
    return call(function, *args) if apart else function(*args)


def call_together(
    function: str,
    calls: Mapping[str, Sequence[Any]],
    *,
    environment: Mapping[str, str] = {},
    patience: Patience | None = None,
    quiet: bool = True,
) -> list[Any]:
    """Call a function in several processes, given each one's name and arguments. When one fails, all are stopped.

    The first one's progress is passed on. Unless `quiet`, so is all that they print.
    """
    events: queue.SimpleQueue[tuple[str, str, Any]] = queue.SimpleQueue()
    with ExitStack() as stack:
        children = {name: stack.enter_context(_Child(name, environment, events, quiet)) for name in calls}
        for name, args in calls.items():
            children[name].send((function, args))
        results: dict[str, Any] = {}
        silent = dict.fromkeys(calls, 0.0)
        allowed = dict.fromkeys(calls, patience.at_first if patience else math.inf)
        while silent:
            waiting_since = time.monotonic()
            try:
                name, kind, content = events.get(timeout=_TICK)
            except queue.Empty:
                name, kind = "", "tick"
            # Time that this process spent suspended, as after Ctrl-Z, is not held against the others.
            waited = min(time.monotonic() - waiting_since, 2 * _TICK)
            silent = {each: seconds + waited for each, seconds in silent.items()}
            if kind in ("update", "notice") and name in silent:
                silent[name], allowed[name] = 0, patience.later if patience else math.inf
                if name == next(iter(calls)):
                    getattr(progress.watcher(), kind)(*content)
            elif kind == "result":
                results[name] = content
                del silent[name]
            elif kind == "error":
                raise content
            elif kind == "exit" and name not in results:
                raise ShardlineError(children[name].obituary(name))
            if late := [each for each in silent if silent[each] > allowed[each]]:
                raise ShardlineError(f"{' and '.join(late)} made no progress for {allowed[late[0]]:g} s")
        return [results[name] for name in calls]


class _Child:
    def __init__(self, name: str, environment: Mapping[str, str], events: queue.SimpleQueue[Any], quiet: bool) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed in __exit__)
        self._scratch = tempfile.TemporaryDirectory(prefix="shardline-")  # It is killed, so it cannot tidy up.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"import {__name__} as child; child.serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log if quiet and not os.environ.get("SHARDLINE_DEBUG") else None,
            env={**_DEFAULTS, **os.environ, **_QUIET, "TMPDIR": self._scratch.name, **environment},
        )
        self._listener = threading.Thread(target=self._listen, args=(name, events), daemon=True)
        self._listener.start()

    def __enter__(self) -> "_Child":
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._listener.join()
        with suppress(BrokenPipeError), self._scratch, self._log, self._process:
            pass

    def send(self, request: Any) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError):  # The listener reports a child that died early.
            pickle.dump(request, self._process.stdin)
            self._process.stdin.flush()

    def obituary(self, name: str) -> str:
        status = self._process.wait()
        cause = f"ended with status {status}"
        if status < 0:
            cause = f"was killed by {signal.Signals(-status).name}"
            cause += ", perhaps for want of memory" if status == -signal.SIGKILL else ""
        self._log.seek(0)
        tail = self._log.read().decode(errors="replace").splitlines()[-30:]
        return "\n".join([f"{name} {cause}", *tail])

    def _listen(self, name: str, events: queue.SimpleQueue[Any]) -> None:
        assert self._process.stdout
        try:
            with suppress(EOFError, pickle.UnpicklingError):
                while True:
                    events.put((name, *pickle.load(self._process.stdout)))
        finally:
            events.put((name, "exit", None))


class _Forwarder(progress.Watcher):
    def __init__(self, channel: IO[bytes]) -> None:
        self._channel, self._lock = channel, threading.Lock()

    def update(self, activity: str, done: int, total: int) -> None:
        self.send("update", (activity, done, total))

    def notice(self, text: str) -> None:
        self.send("notice", (text,))

    def send(self, kind: str, content: Any) -> None:
        with self._lock:
            self._channel.write(pickle.dumps((kind, content)))
            self._channel.flush()


def serve() -> None:
    """The child's side: read one request, answer it, and wait to be ended."""
    parent = _Forwarder(os.fdopen(os.dup(1), "wb"))
    os.dup2(2, 1)  # What libraries print must not end up among the messages.
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent decides what Ctrl-C means.
    if sys.platform == "linux":  # The thread below cannot act while native code holds the interpreter's lock.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    function, args = pickle.load(sys.stdin.buffer)
    orphaned = threading.Thread(target=_exit_with_parent, daemon=True)
    orphaned.start()
    try:
        with progress.watched_by(parent), failures.explained():
            parent.send("result", resolve_name(function)(*args))
    except ShardlineError as error:
        parent.send("error", error)
    except OSError as error:
        parent.send("error", ShardlineError(str(error)))
    except Exception as error:
        parent.send("error", _unexpected(function, error))
    orphaned.join()  # Its peers may still need this process's sockets.


def _unexpected(function: str, error: Exception) -> ShardlineError:
    if isinstance(error, ModuleNotFoundError) and error.name in ("keras", "tensorflow"):
        remedy = "in a pod, name shardline-tensorflow as this step's `image` under `resources.steps`"
        return InputError(f"this model or its features need TensorFlow, which is not installed; {remedy}")
    summary = traceback.format_exception_only(error)[0].splitlines()[0]
    return ShardlineError(f"{function} failed: {summary}\n{traceback.format_exc()}")


def _exit_with_parent() -> None:
    os.read(0, 1)  # Returns when the parent's end of the pipe closes, even after kill -9.
    os._exit(1)
