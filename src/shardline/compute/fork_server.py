"""A process that imports TensorFlow once, and starts children by forking itself. `forks` is the parent's side.

A fork is as good as a fresh process because the server only imports. It runs no op, so TensorFlow has made no
thread pool and opened no device, and it sees no request, so it holds no model and none of the user's code. Its only
other threads are OpenBLAS's, which that library stops before a fork.

Its stdin is a socket. A request names a library, and carries the child's stdin, stdout and stderr. It has two answers:
the child's process id, and later its exit status.
"""

import os
import pickle
import socket
import sys
import tempfile
from contextlib import suppress
from importlib import import_module

from shardline.compute import child, startup

LONGEST_MESSAGE = 64

_STREAMS = 3
_STDERR = 2
# Each library tries to import these, and does without any that is missing. A child can still import them.
_UNUSED_IMPORTS = {
    # TensorFlow's way to load Keras, which trees have no use for, and the clients with which it looks for TPUs.
    "tensorflow": ("keras.src.optimizers", "googleapiclient", "oauth2client"),
    # Keras's plots, its notebook displays, its wrappers for scikit-learn and its reader of sound files.
    "keras": ("matplotlib", "IPython", "sklearn", "scipy.signal"),
}


def serve() -> None:
    """Serve one child at a time. The loop ends only in a fork, which then goes on as any child does."""
    child.follow_parent()
    startup.claim_child()
    server_id = os.getpid()
    parent = socket.socket(fileno=sys.stdin.fileno())
    while True:
        library, streams, _, _ = socket.recv_fds(parent, LONGEST_MESSAGE, _STREAMS)
        if not library:
            os._exit(0)
        os.dup2(streams[_STDERR], _STDERR)  # If the import crashes, that child's log tells why.
        import_library(library.decode())
        fork_id = os.fork()
        if fork_id == 0:
            break
        for stream in streams:
            os.close(stream)
        parent.send(b"%d" % fork_id)
        _, status = os.waitpid(fork_id, 0)
        parent.send(b"%d" % os.waitstatus_to_exitcode(status))

    parent.detach()
    _become_child(streams, server_id)
    child.serve()


def import_library(library: str) -> None:
    # A child that needs a missing library fails at its own import, and can report that.
    with startup.collection_paused(), suppress(ModuleNotFoundError):
        with startup.hidden(_UNUSED_IMPORTS["tensorflow"]):
            import_module("tensorflow")
        with startup.hidden(_UNUSED_IMPORTS[library]):
            import_module(library)


def _become_child(streams: list[int], server_id: int) -> None:
    """Take the streams, the environment and the random state with which a fresh process would start."""
    child.follow_parent()
    if os.getppid() != server_id:  # The server was killed too soon to take this process with it.
        os._exit(1)
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.environ.update(pickle.load(sys.stdin.buffer))
    tempfile.tempdir = None  # It remembers the server's TMPDIR.
    if "numpy.random" in sys.modules:  # Python's own generator is seeded again in a fork, and NumPy's is not.
        sys.modules["numpy.random"].seed()
