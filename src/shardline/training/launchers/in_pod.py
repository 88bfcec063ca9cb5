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

import tenacity

from shardline import progress
from shardline.cluster.specs import TERMINATION_LOG
from shardline.errors import InputError, ShardlineError
from shardline.store import files
from shardline.store.artifact import digest
from shardline.store.documents import parse_document
from shardline.training.assignment import Assignment
from shardline.training.launchers import reports
from shardline.training.launchers.manifests import PORT
from shardline.training.launchers.processes import LostWorkerError, run_workers

_ROLL_CALL_PORT = PORT + 1
_SECONDS_TO_CONNECT = 3
_MOST_SECONDS_BETWEEN_HEARTBEATS = 10
_HEARTBEATS_PER_STALL_TIMEOUT = 4
_STATUS_AFTER_SIGTERM = 128 + signal.SIGTERM


class _Log(progress.Watcher):
    """Writes progress and messages to the pod's log, where the launcher reads them."""

    def __init__(self) -> None:
        self._latest = ("starting", 0, 0)

    def update(self, activity: str, done: int, total: int) -> None:
        self._latest = (activity, done, total)

    def notice(self, text: str) -> None:
        sys.stderr.write(f"{text}\n")

    def start_heartbeat(self, stall_timeout: float) -> None:
        """Write the latest progress again and again, since the launcher takes a silent pod for a lost one."""
        seconds = min(_MOST_SECONDS_BETWEEN_HEARTBEATS, stall_timeout / _HEARTBEATS_PER_STALL_TIMEOUT)
        threading.Thread(target=self._beat, args=(seconds,), daemon=True).start()

    def _beat(self, seconds: float) -> None:
        while True:
            self.notice(reports.progress_line(*self._latest))
            time.sleep(seconds)


def main(uri: str, expected_digest: str, *hosts: str) -> int:
    # A container's first process ignores a signal for which it has no handler.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(_STATUS_AFTER_SIGTERM))
    log = _Log()
    try:
        with progress.watched_by(log), _answering_roll_call(len(hosts)):
            assignment = _read_assignment(uri, expected_digest)
            log.start_heartbeat(assignment.settings.stall_timeout)
            worker = _own_number(hosts)
            log.notice(f"started as {hosts[worker]}")
            if not assignment.independent:
                _wait_for(hosts, assignment.settings.start_timeout)
            run_workers(assignment, [worker], [f"{host}:{PORT}" for host in hosts], quiet=False)
    except ShardlineError as error:
        log.notice(f"error: {error}")
        with suppress(OSError), Path(TERMINATION_LOG).open("r+") as message:
            message.write(reports.error_message(error))
        return error.exit_status
    return 0


def _read_assignment(uri: str, expected_digest: str) -> Assignment:
    try:
        document = files.read_json(uri)
    except ShardlineError:
        raise
    except Exception as error:  # Each store's client has errors of its own.
        raise LostWorkerError(f"a worker cannot read {uri}: {type(error).__name__}: {error}") from None
    if digest(document) != expected_digest:
        raise InputError(f"a worker does not find what the launcher wrote at {uri}; both must see the same `root`")
    return parse_document(Assignment, files.to_json(document), uri)


def _own_number(hosts: tuple[str, ...]) -> int:
    hostnames = [host.partition(".")[0] for host in hosts]
    hostname = socket.gethostname().partition(".")[0]
    if hostname not in hostnames:
        raise InputError(f"a worker's hostname is {hostname}, and should be one of {', '.join(hostnames)}")
    return hostnames.index(hostname)


def _answering_roll_call(peers: int) -> socket.socket:
    """A socket by which the other workers see that this pod is up. The kernel answers, so nothing need accept."""
    family, _, _, _, address = socket.getaddrinfo(socket.gethostname(), _ROLL_CALL_PORT)[0]
    return socket.create_server(address, family=family, backlog=2 * peers)


def _wait_for(hosts: tuple[str, ...], seconds: float) -> None:
    """Wait until every name leads to a live pod. After a restart, DNS gives the old pods' addresses for a while."""
    give_up = time.monotonic() + seconds
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(OSError),
        wait=tenacity.wait_fixed(1),
        stop=lambda _: time.monotonic() > give_up,
        reraise=True,
    )
    for host in hosts:
        progress.update(f"waiting for {host}")
        try:
            retrying(socket.create_connection, (host, _ROLL_CALL_PORT), timeout=_SECONDS_TO_CONNECT).close()
        except OSError as error:
            problem = f"cannot reach {host}:{_ROLL_CALL_PORT} after {seconds:g} s ({error})"
            raise LostWorkerError(f"{problem}; does a NetworkPolicy keep the workers apart?") from None
    progress.update("starting")


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
