"""Adds a line to the file IMPORTS_LOG for each package that a process imports. Python loads it from PYTHONPATH.

A line holds the process's id and the package's name. A fork adds none for what it has inherited.
"""

import os
import re
import sys

PACKAGE = re.compile(r"site-packages/(\w+)/__init__\.py$")


def record(event, args):
    if event != "exec":
        return
    package = PACKAGE.search(getattr(args[0], "co_filename", ""))
    if package:
        with open(os.environ["IMPORTS_LOG"], "a") as log:
            print(os.getpid(), package[1], file=log)


sys.addaudithook(record)
