"""Strikes a Beam worker just as it would give a finished file its name. Python loads it from PYTHONPATH.

The folder that WORKER_ORDERS names holds an order in each file `ACTION-NAME.order`, whose text is a pattern for the
file's path. `fail` raises an error every time. The others are carried out once, and renamed to `.done`: `kill` ends
the worker, and `hold` makes it wait until the `.done` file is removed. Every path is also added to `written.log`.
"""

import os
import re
import signal
import sys
import time
from pathlib import Path

ORDERS = Path(os.environ["WORKER_ORDERS"])


def strike(event, args):
    if event != "os.rename" or not str(args[0]).endswith(".draft"):
        return
    for order in ORDERS.glob("*.order"):
        done = order.with_suffix(".done")
        try:
            if not re.search(order.read_text(), str(args[1])):
                continue
            if order.name.startswith("fail"):
                raise OSError("the disk has failed")
            order.rename(done)
        except FileNotFoundError:  # Another thread has taken it.
            continue
        if order.name.startswith("kill"):
            os.kill(os.getpid(), signal.SIGKILL)
        while done.exists():
            time.sleep(0.1)
    with open(ORDERS / "written.log", "a") as log:
        print(args[1], file=log)


sys.addaudithook(strike)
