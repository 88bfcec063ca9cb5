"""The command line, run as users run it."""

import json
import re
import subprocess
import sys
from pathlib import Path

COMMAND = [sys.executable, "-m", "shardline"]


def shardline(*args, status=0, **options):
    done = subprocess.run([*COMMAND, *map(str, args)], capture_output=True, text=True, timeout=900, **options)
    assert done.returncode == status, done.stderr
    return done


def without_our_warnings(printed):
    """What is left shows whether a library has printed one."""
    return re.sub(r"(?m)^(  warning: |Warnings )", "", printed)


def run_steps(*args, **options):
    return json.loads(shardline("run", *args, "--json", **options).stdout)["steps"]


def served(folder, format, request):
    """What an export answers to a JSON request, in a process that knows nothing of Shardline."""
    script = Path(__file__).with_name("serving.py")
    return json.loads(subprocess.check_output([sys.executable, "-P", script, folder, format, request]))
