"""Functions for child processes to run."""

import os
import signal
import sys
import tempfile
import time
from pathlib import Path

import psutil

from shardline import progress


def describe():
    """What the process starts with."""
    from tensorflow.python.eager import context

    return {
        "parent": os.getppid(),
        "modules": set(sys.modules),
        "has_tensorflow_context": context.context_safe() is not None,
        "temporary_folder": tempfile.gettempdir(),
        "environment": dict(os.environ),
    }


def threads_of_parent():
    return psutil.Process(os.getppid()).num_threads()


def leave_traces():
    import tensorflow as tf

    sys.modules["left_behind"] = sys
    os.environ["LEFT_BEHIND"] = "1"
    print("noise")
    print("noise", file=sys.stderr)
    return float(tf.reduce_sum(tf.ones((500, 500)) @ tf.ones((500, 500))))


def crash():
    print("last words", file=sys.stderr)
    os.kill(os.getpid(), signal.SIGKILL)


def leave(status):
    sys.exit(status)


def kill_parent():
    os.kill(os.getppid(), signal.SIGKILL)
    time.sleep(60)


def hang(ids_file):
    Path(ids_file).write_text(f"{os.getpid()} {os.getppid()}\n")
    progress.update("hanging")
    time.sleep(60)
