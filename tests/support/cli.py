"""The command line, run as users run it."""

import json
import subprocess
import sys

COMMAND = [sys.executable, "-m", "shardline"]


def shardline(*args, status=0, **options):
    done = subprocess.run([*COMMAND, *map(str, args)], capture_output=True, text=True, timeout=900, **options)
    assert done.returncode == status, done.stderr
    return done


def run_steps(*args, **options):
    return json.loads(shardline("run", *args, "--json", **options).stdout)["steps"]
