"""Several workers on one socket, each in a process of its own, since Python converts rows on one core.

If one ends, so do the others: whatever started the server knows best whether to start it again.
"""

import logging
import multiprocessing
import os
import signal
import socket
import tempfile
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any, cast

from shardline import progress
from shardline.compute import startup
from shardline.errors import ShardlineError
from shardline.serving.metrics import FOLDER_VARIABLE
from shardline.serving.settings import ServeSettings
from shardline.serving.trouble import cause
from shardline.serving.worker import Ready, work
from shardline.store import failures


def supervise(settings: ServeSettings, listener: socket.socket, on_ready: Callable[[Ready], None]) -> None:
    """As `worker.work`, with `settings.workers` of them."""
    with tempfile.TemporaryDirectory(prefix="shardline-metrics-") as folder:
        os.environ[FOLDER_VARIABLE] = folder
        workers = _Workers(on_ready)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: workers.stop())
        workers.start(settings, listener)
        listener.close()  # Else connections would queue up here once the workers have stopped taking them.
        workers.wait()


class _Workers:
    def __init__(self, on_ready: Callable[[Ready], None]) -> None:
        self._on_ready = on_ready
        self._processes: dict[Connection, BaseProcess] = {}
        self._loading = 0
        self._stopping = False
        self._errors: list[ShardlineError] = []
        self._reports: dict[Connection, Counter[tuple[str, str]]] = {}
        self._shown: Counter[tuple[str, str]] = Counter()

    def start(self, settings: ServeSettings, listener: socket.socket) -> None:
        context = multiprocessing.get_context("spawn")
        self._loading = settings.workers
        for _ in range(settings.workers):
            ours, theirs = context.Pipe()
            process = context.Process(target=_run_worker, args=(settings, listener, theirs))
            process.start()
            theirs.close()
            self._processes[ours] = process
            self._reports[ours] = Counter()
        if self._stopping:
            self.stop()

    def stop(self) -> None:
        self._stopping = True
        for process in list(self._processes.values()):
            process.terminate()

    def wait(self) -> None:
        """Pass on the workers' reports until all have ended. Raises the first one's error."""
        while self._processes:
            for channel in cast(list[Connection], wait(list(self._processes))):
                try:
                    self._receive(channel, *channel.recv())
                except (EOFError, ConnectionError):
                    self._ended(self._processes.pop(channel))
        if self._errors:
            raise self._errors[0]

    def _receive(self, channel: Connection, kind: str, content: Any) -> None:
        if kind == "ready":
            self._loading -= 1
            if self._loading == 0:
                self._on_ready(content)
        elif kind == "error":
            self._errors.append(content)
        else:
            self._show(channel, kind, content)

    def _show(self, channel: Connection, kind: str, text: str) -> None:
        """All workers see the same new version or the same fault, and only the first to report it is heard."""
        self._reports[channel][kind, text] += 1
        if self._reports[channel][kind, text] > self._shown[kind, text]:
            self._shown[kind, text] += 1
            show = progress.watcher().warning if kind == "warning" else progress.watcher().notice
            show(text)

    def _ended(self, process: BaseProcess) -> None:
        process.join()
        if not self._stopping:
            self._errors.append(ShardlineError(f"a worker ended with status {process.exitcode}, so the server stopped"))
            self.stop()


class _Supervisor(progress.Watcher):
    """A worker's end of its channel."""

    def __init__(self, channel: Connection) -> None:
        self._channel = channel
        self._lock = threading.Lock()

    def notice(self, text: str) -> None:
        self.send("notice", text)

    def warning(self, text: str) -> None:
        self.send("warning", text)

    def ready(self, ready: Ready) -> None:
        self.send("ready", ready)

    def send(self, kind: str, content: Any) -> None:
        with self._lock, suppress(OSError):  # The supervisor may have been killed.
            self._channel.send((kind, content))

    def stop_when_gone(self) -> None:
        self._channel.poll(None)  # Nothing is ever sent this way, so it returns when the other end closes.
        os.kill(os.getpid(), signal.SIGTERM)


def _run_worker(settings: ServeSettings, listener: socket.socket, channel: Connection) -> None:
    startup.claim_process()
    logging.disable(logging.CRITICAL)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # While it loads. The supervisor gets Ctrl-C too, and passes it on.
    supervisor = _Supervisor(channel)
    threading.Thread(target=supervisor.stop_when_gone, daemon=True).start()
    try:
        with progress.watched_by(supervisor), failures.explained():
            work(settings, listener, supervisor.ready)
    except ShardlineError as error:
        supervisor.send("error", error)
    except OSError as error:
        supervisor.send("error", ShardlineError(cause(error)))
    os._exit(0)  # A thread that is in the middle of loading a version must not hold up the exit.
