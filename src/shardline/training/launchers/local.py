"""Workers as processes on this machine."""

import socket
import sys
from contextlib import ExitStack

from shardline.training.assignment import Assignment
from shardline.training.checkpoint import Checkpoint
from shardline.training.launchers.processes import run_workers


def run(assignment: Assignment) -> Checkpoint:
    workers = range(assignment.settings.workers)
    with ExitStack() as stack:
        ports = [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in workers]
    # Otherwise they use the address of the machine's name, which on a laptop may lead nowhere.
    loopback = dict.fromkeys(("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"), "lo0" if sys.platform == "darwin" else "lo")
    last = run_workers(assignment, workers, [f"127.0.0.1:{port}" for port in ports], environment=loopback)
    assert last
    return last
