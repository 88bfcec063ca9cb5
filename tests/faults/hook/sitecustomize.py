"""Loaded by every Python process of a run under test. It counts their file operations, and holds one at a chosen count.

So a fault strikes at a moment that a seed decides, and between any two operations, however quick the step.
"""

import os
import signal
import sys

LOG, BELOW, HOLD_AT = (os.environ.get(f"FAULT_{name}") for name in ("LOG", "BELOW", "HOLD_AT"))
EVENTS = {"open", "os.link", "os.mkdir", "os.remove", "os.rename", "os.rmdir"}


def watch(event, args):
    if event in EVENTS and isinstance(args[0], str | os.PathLike) and os.fspath(args[0]).startswith(BELOW):
        log = os.open(LOG, os.O_WRONLY | os.O_APPEND)
        os.write(log, f"{os.getpid():<9} {os.fspath(args[0]).removeprefix(BELOW)[:117]:<117}\n".encode())
        count = os.lseek(log, 0, os.SEEK_CUR) // 128
        os.close(log)
        if str(count) == HOLD_AT:
            os.kill(os.getpid(), signal.SIGSTOP)


if LOG:
    sys.addaudithook(watch)
