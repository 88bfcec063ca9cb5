"""Starting children that already have TensorFlow, whose import takes longer than a small table's whole run.

`multiprocessing`'s fork server would not do: it lives as long as the program, and runs the user's script again.
"""

import os
import pickle
import select
import signal
import socket
import subprocess
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import IO, Literal

from shardline.compute import child, fork_server

Library = Literal["tensorflow", "keras"]

_STDERR = 2


def shared_library(libraries: Collection[str]) -> Library | None:
    """What a child may start with, if it will import these. PyTorch's CUDA build crashes if it follows TensorFlow."""
    return "tensorflow" if "tensorflow" in libraries and "torch" not in libraries else None


class Fork:
    """A child of the server, with as much of `subprocess.Popen` as `process` uses."""

    def __init__(self, server: subprocess.Popen[bytes], channel: socket.socket, library: Library, log: int) -> None:
        self._server = server
        self._channel = channel
        self._id: int | None = None
        self.returncode: int | None = None
        their_stdin, our_stdin = os.pipe()
        our_stdout, their_stdout = os.pipe()
        self.stdin = os.fdopen(our_stdin, "wb")
        self.stdout = os.fdopen(our_stdout, "rb")
        with suppress(ConnectionError):  # A server that has died shows as a child that has.
            socket.send_fds(channel, [library.encode()], [their_stdin, their_stdout, log])
        os.close(their_stdin)
        os.close(their_stdout)

    def __enter__(self) -> "Fork":
        return self

    def __exit__(self, *_: object) -> None:
        self.wait()
        self.stdout.close()
        self.stdin.close()

    def kill(self) -> None:
        while self.returncode is None and self._has_answer():
            self._read_answer()
        if self.returncode is not None:
            return
        if self._id is None:  # The server is still importing, and may never finish.
            self._server.kill()
            self.returncode = self._server.wait()
            return
        with suppress(ProcessLookupError):
            os.kill(self._id, signal.SIGKILL)

    def wait(self) -> int:
        while self.returncode is None:
            self._read_answer()
        return self.returncode

    def _has_answer(self) -> bool:
        poller = select.poll()
        poller.register(self._channel, select.POLLIN)
        return bool(poller.poll(0))

    def _read_answer(self) -> None:
        answer = b""
        with suppress(ConnectionError):
            answer = self._channel.recv(fork_server.LONGEST_MESSAGE)
        if not answer:  # The server has died, and its child with it.
            self.returncode = self._server.wait()
        elif self._id is None:
            self._id = int(answer)
        else:
            self.returncode = int(answer)


class Server:
    """Its process starts when a first child is asked for, and again if it has died."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._channel: socket.socket | None = None
        self._last_fork: Fork | None = None

    @property
    def is_busy(self) -> bool:
        return self._last_fork is not None and self._last_fork.returncode is None

    def fork(
        self, library: Library, environment: Mapping[str, str], own_variables: Mapping[str, str], log: IO[bytes] | None
    ) -> Fork:
        """A child that has imported `library`. Without a `log`, it prints where this process does.

        `own_variables` are added to its environment, and are kept from the server and so from later children.
        """
        log_descriptor = log.fileno() if log else _STDERR
        if self._process is None or self._process.poll() is not None:
            self._start(environment, log_descriptor)
        assert self._process
        assert self._channel
        self._last_fork = Fork(self._process, self._channel, library, log_descriptor)
        with suppress(BrokenPipeError):
            pickle.dump({**environment, **own_variables}, self._last_fork.stdin)
        return self._last_fork

    def stop(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()
        if self._channel:
            self._channel.close()

    def _start(self, environment: Mapping[str, str], log: int) -> None:
        self.stop()
        self._channel, their_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
        command = child.command_to_serve(fork_server.__name__)
        with their_end:
            self._process = subprocess.Popen(command, stdin=their_end.fileno(), stdout=log, stderr=log, env=environment)


_SERVER: ContextVar[Server | None] = ContextVar("fork_server", default=None)


@contextmanager
def sharing_imports() -> Iterator[None]:
    """Inside, this thread's children share one import of TensorFlow. The outermost block stops the server.

    Only on Linux: macOS's own libraries are not safe to use after a fork.
    """
    if sys.platform != "linux" or _SERVER.get() is not None:
        yield
        return
    server = Server()
    token = _SERVER.set(server)
    try:
        yield
    finally:
        _SERVER.reset(token)
        server.stop()


def idle_server() -> Server | None:
    """The server of the enclosing `sharing_imports`, if there is one and it has no child now."""
    server = _SERVER.get()
    return None if server is None or server.is_busy else server
