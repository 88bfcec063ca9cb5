"""Workers as processes on this machine."""

import socket
import sys
from contextlib import ExitStack

from shardline.training.assignment import Assignment
from shardline.training.checkpoint import Checkpoint
from shardline.training.launchers.processes import run_workers

_HOST = "127.0.0.1"
_INTERFACE = "lo0" if sys.platform == "darwin" else "lo"


def run(assignment: Assignment) -> Checkpoint | None:
    count = assignment.settings.workers
    addresses = [f"{_HOST}:{port}" for port in _free_ports(count)]
    # Otherwise they use the address of the machine's name, which on a laptop may lead nowhere.
    environment = {"GLOO_SOCKET_IFNAME": _INTERFACE, "NCCL_SOCKET_IFNAME": _INTERFACE}
    return run_workers(assignment, range(count), addresses, environment=environment)


def _free_ports(count: int) -> list[int]:
    """Ports that differ from each other, since all are held until the last is chosen."""
    with ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server((_HOST, 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]
