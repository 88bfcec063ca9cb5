"""What a worker's pod runs: `python -m shardline.training.launchers.in_pod ASSIGNMENT DIGEST HOST...`.

It finds its own number among the hosts by its hostname, so it needs no variable from any operator.
"""

import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from shardline import progress
from shardline.errors import InputError, ShardlineError
from shardline.store import files
from shardline.store.artifact import digest
from shardline.store.documents import parse_document
from shardline.training.assignment import Assignment
from shardline.training.launchers import reports
from shardline.training.launchers.manifests import PORT
from shardline.training.launchers.processes import LostWorkerError, run_workers

_TERMINATION_MESSAGE = Path("/dev/termination-log")
_ROLL_CALL_PORT = PORT + 1


class _Log(progress.Watcher):
    def __init__(self) -> None:
        self._latest = ("starting", 0, 0)

    def update(self, activity: str, done: int, total: int) -> None:
        self._latest = (activity, done, total)

    def notice(self, text: str) -> None:
        sys.stderr.write(f"{text}\n")

    def beat(self, seconds: float) -> None:
        """The launcher takes a silent pod for a lost one."""
        while True:
            self.notice(reports.progress_line(*self._latest))
            time.sleep(seconds)


def main(uri: str, expected: str, *hosts: str) -> int:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))  # A container's first process has none.
    log = _Log()
    try:
        with progress.watched_by(log), _listening(len(hosts)):
            given = _read(uri, expected)
            settings = given.settings
            threading.Thread(target=log.beat, args=(min(10, settings.stall_timeout / 4),), daemon=True).start()
            worker = _own_number(hosts)
            log.notice(f"started as {hosts[worker]}")
            _wait_for(hosts, settings.start_timeout)
            run_workers(given, [worker], [f"{host}:{PORT}" for host in hosts], quiet=False)
    except ShardlineError as error:
        log.notice(f"error: {error}")
        with suppress(OSError), _TERMINATION_MESSAGE.open("r+") as message:
            message.write(reports.error_message(error))
        return error.exit_status
    return 0


def _read(uri: str, expected: str) -> Assignment:
    try:
        document = files.read_json(uri)
    except ShardlineError:
        raise
    except Exception as error:  # Each store's client has errors of its own.
        raise LostWorkerError(f"a worker cannot read {uri}: {type(error).__name__}: {error}") from None
    if digest(document) != expected:
        raise InputError(f"a worker does not find what the launcher wrote at {uri}; both must see the same `root`")
    return parse_document(Assignment, files.to_json(document), uri)


def _own_number(hosts: tuple[str, ...]) -> int:
    names, own = [host.partition(".")[0] for host in hosts], socket.gethostname().partition(".")[0]
    if own not in names:
        raise InputError(f"a worker's hostname is {own}, and should be one of {', '.join(names)}")
    return names.index(own)


def _listening(peers: int) -> socket.socket:
    """The kernel answers the peers' calls, so nothing need accept them."""
    family, _, _, _, address = socket.getaddrinfo(socket.gethostname(), _ROLL_CALL_PORT)[0]
    return socket.create_server(address, family=family, backlog=2 * peers)


def _wait_for(hosts: tuple[str, ...], seconds: float) -> None:
    """Until every name leads to a live pod. After a restart, DNS gives the old pods' addresses for a while."""
    give_up = time.monotonic() + seconds
    for host in hosts:
        progress.update(f"waiting for {host}")
        while True:
            try:
                socket.create_connection((host, _ROLL_CALL_PORT), timeout=3).close()
                break
            except OSError as error:
                if time.monotonic() > give_up:
                    problem = f"cannot reach {host}:{_ROLL_CALL_PORT} after {seconds:g} s ({error})"
                    raise LostWorkerError(f"{problem}; does a NetworkPolicy keep the workers apart?") from None
                time.sleep(1)
    progress.update("starting")


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
