"""Calling a function in a Python process of its own.

TensorFlow and PyTorch always run this way. Their log noise stays off the terminal, their memory goes back when they
are done, and what they load cannot lean on anything that the caller's process holds. The process is a fresh
one, or else a fork of one that has only imported TensorFlow: see `forks`.
"""

import itertools
import math
import os
import pickle
import queue
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import IO, Any, NamedTuple, TypeVar

from shardline import progress
from shardline.compute import child, forks, startup
from shardline.compute.child import Kind
from shardline.errors import ShardlineError

T = TypeVar("T")

_FORCED_VARIABLES = {"TF_CPP_MIN_LOG_LEVEL": "2", "KERAS_BACKEND": "tensorflow"}
_NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}
_SECONDS_BETWEEN_CHECKS = 1.0
_LOG_LINES_SHOWN = 30
_END_OF_TIME_LIMIT = ContextVar("end_of_time_limit", default=math.inf)


class OutOfTimeError(ShardlineError):
    """Processes were stopped by a `time_limit`."""


class StalledError(ShardlineError):
    """Processes were stopped, because their `Patience` ran out."""


@dataclass(frozen=True)
class Patience:
    """How many seconds a process may go without reporting progress."""

    at_first: float
    later: float


def call(function: Callable[..., T] | str, *args: Any, library: forks.Library | None = None) -> T:
    """Call a module-level function, or a `module:name` that the caller must not import.

    It sees no GPU, whose TF32 arithmetic is too coarse for what must match an export. Only a network's workers do.
    `library` is as for `call_together`.
    """
    name = function if isinstance(function, str) else f"{function.__module__}:{function.__name__}"
    (result,) = call_together(name, {f"the process that ran {name}": args}, environment=_NO_GPU, library=library)
    return result


def call_isolated_if(needs_tensorflow: bool, function: Callable[..., T], *args: Any) -> T:
    """Call a function in a process of its own if it must, and else here: for work that loads TensorFlow sometimes."""
    return call(function, *args, library="tensorflow") if needs_tensorflow else function(*args)


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Inside, a call that is still running this long from now is stopped, and raises an `OutOfTimeError`."""
    token = _END_OF_TIME_LIMIT.set(time.monotonic() + seconds)
    try:
        yield
    finally:
        _END_OF_TIME_LIMIT.reset(token)


def call_together(
    function: str,
    calls: Mapping[str, Sequence[Any]],
    *,
    environment: Mapping[str, str] = {},
    patience: Patience | None = None,
    quiet: bool = True,
    replacements: int = 0,
    library: forks.Library | None = None,
) -> list[Any]:
    """Call a function in several processes, given each one's name and arguments. When one fails, all are stopped.

    The first one's progress is passed on. Unless `quiet`, so is all that they print. A process that dies is
    started again alone, while the others go on, up to `replacements` times in all.

    `library` names one that the function is sure to import, and uses without a GPU. Inside `forks.sharing_imports`, a
    process may then start with that done, so `environment` must hold nothing that the import or the loader reads.
    """
    messages: queue.SimpleQueue[_Message] = queue.SimpleQueue()
    with ExitStack() as stack:

        def start(name: str) -> _Child:
            return stack.enter_context(_Child(name, environment, messages, quiet, library))

        children = {name: start(name) for name in calls}
        for name, args in calls.items():
            children[name].send((function, args))
        deaths = itertools.count(1)

        def on_death(name: str) -> None:
            reason = children[name].exit_reason()
            death = next(deaths)
            if death > replacements:
                raise ShardlineError(reason)
            progress.watcher().notice(f"{reason.splitlines()[0]}; starting it again ({death} of {replacements})")
            children[name] = start(name)
            children[name].send((function, calls[name]))

        results = _wait_for_results(list(calls), messages, patience or Patience(math.inf, math.inf), on_death)
        return [results[name] for name in calls]


class _Message(NamedTuple):
    sender: str
    kind: Kind
    content: Any


def _wait_for_results(
    children: Sequence[str], messages: queue.SimpleQueue[_Message], patience: Patience, on_death: Callable[[str], None]
) -> dict[str, Any]:
    first_child = next(iter(children), None)
    watchdog = _Watchdog(children, patience)
    results: dict[str, Any] = {}
    while len(results) < len(children):
        message = watchdog.next_message(messages)
        if message is not None and message.sender not in results:
            sender, kind, content = message
            if kind is Kind.ERROR:
                raise content
            if kind is Kind.EXIT:
                on_death(sender)
            elif kind is Kind.RESULT:
                results[sender] = content
                watchdog.finished(sender)
            else:
                watchdog.heard_from(sender)
                if sender == first_child:
                    _pass_on(kind, content)
        watchdog.check()
    return results


def _pass_on(kind: Kind, content: Any) -> None:
    if kind is Kind.UPDATE:
        progress.watcher().update(*content)
    else:
        progress.watcher().notice(content)


class _Watchdog:
    """Keeps the time since each unfinished child last reported progress."""

    def __init__(self, names: Iterable[str], patience: Patience) -> None:
        self._patience = patience
        self._silent_seconds = dict.fromkeys(names, 0.0)
        self._allowed_seconds = dict.fromkeys(self._silent_seconds, patience.at_first)

    def next_message(self, messages: queue.SimpleQueue[_Message]) -> _Message | None:
        """Wait a short while for a message, and count that time against every child."""
        started = time.monotonic()
        seconds_left = _END_OF_TIME_LIMIT.get() - started
        if seconds_left <= 0:
            raise OutOfTimeError(f"{' and '.join(self._silent_seconds)} ran out of time")
        try:
            message = messages.get(timeout=min(_SECONDS_BETWEEN_CHECKS, seconds_left))
        except queue.Empty:
            message = None
        # Time that this process spent suspended, as after Ctrl-Z, is not held against the children.
        waited = min(time.monotonic() - started, 2 * _SECONDS_BETWEEN_CHECKS)
        for name in self._silent_seconds:
            self._silent_seconds[name] += waited
        return message

    def heard_from(self, name: str) -> None:
        self._silent_seconds[name] = 0.0
        self._allowed_seconds[name] = self._patience.later

    def finished(self, name: str) -> None:
        del self._silent_seconds[name]

    def check(self) -> None:
        stalled = [name for name, seconds in self._silent_seconds.items() if seconds > self._allowed_seconds[name]]
        if stalled:
            allowed = self._allowed_seconds[stalled[0]]
            raise StalledError(f"{' and '.join(stalled)} made no progress for {allowed:g} s")


def _start(
    own_variables: Mapping[str, str], log: IO[bytes] | None, library: forks.Library | None
) -> subprocess.Popen[bytes] | forks.Fork:
    variables = {**startup.SHORT_SPINS, **os.environ, **_FORCED_VARIABLES}
    server = forks.idle_server()
    if library and server:
        return server.fork(library, variables | _NO_GPU, own_variables, log)
    command = child.command_to_serve(child.__name__)
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=log, env={**variables, **own_variables})


class _Child:
    """A running process, whose messages a thread puts in a queue. Leaving the `with` block kills it."""

    def __init__(
        self,
        name: str,
        environment: Mapping[str, str],
        messages: queue.SimpleQueue[_Message],
        quiet: bool,
        library: forks.Library | None,
    ) -> None:
        self._name = name
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed in __exit__)
        self._scratch = tempfile.TemporaryDirectory(prefix="shardline-")  # It is killed, so it cannot tidy up.
        log = self._log if quiet and not os.environ.get("SHARDLINE_DEBUG") else None
        self._process = _start({"TMPDIR": self._scratch.name, **environment}, log, library)
        self._listener = threading.Thread(target=self._listen, args=(messages,), daemon=True)
        self._listener.start()

    def __enter__(self) -> "_Child":
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._listener.join()
        with suppress(BrokenPipeError), self._scratch, self._log, self._process:
            pass  # Leaving this block closes each of them, even if another fails to close.

    def send(self, request: Any) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError):  # The listener reports a child that died early.
            pickle.dump(request, self._process.stdin)
            self._process.stdin.flush()

    def exit_reason(self) -> str:
        """How the process ended, and the end of its log."""
        status = self._process.wait()
        if status == -signal.SIGKILL:
            cause = "was killed by SIGKILL, perhaps for want of memory"
        elif status < 0:
            cause = f"was killed by {signal.Signals(-status).name}"
        else:
            cause = f"ended with status {status}"
        self._log.seek(0)
        log_lines = self._log.read().decode(errors="replace").splitlines()
        return "\n".join([f"{self._name} {cause}", *log_lines[-_LOG_LINES_SHOWN:]])

    def _listen(self, messages: queue.SimpleQueue[_Message]) -> None:
        assert self._process.stdout
        try:
            with suppress(EOFError, pickle.UnpicklingError):
                while True:
                    kind, content = pickle.load(self._process.stdout)
                    messages.put(_Message(self._name, kind, content))
        finally:
            messages.put(_Message(self._name, Kind.EXIT, None))
