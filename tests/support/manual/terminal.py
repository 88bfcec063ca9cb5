"""A reader's terminal, which keeps its folder and its variables from one command to the next."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

from support.programs import accepts_connections, wait_until

_LONGEST_COMMAND_SECONDS = 600
_NUMBER_OR_ID = r"-?[\da-f]*\d[\da-fTZ.,+-]*"


class Terminal:
    def __init__(self, folder, programs=None):
        self.records = folder / "terminal"
        self.records.mkdir()
        work = folder / "work"
        work.mkdir()
        path = f"{programs or Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self.variables = os.environ | {"PATH": path, "PWD": str(work), "HOME": str(folder), "COLUMNS": "200"}
        self.server = None
        self.log = None

    @property
    def folder(self):
        return Path(self.variables["PWD"])

    @property
    def output(self):
        """What the last command has printed."""
        return self.log.read_text()

    def run(self, script, status=0):
        """Run a script to its end, or to its first failure."""
        saved = self.records / "variables"
        process = self._start(f"trap 'env -0 > {saved}' EXIT\n{script}")
        try:
            process.wait(_LONGEST_COMMAND_SECONDS)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            raise
        assert process.returncode == status, f"status {process.returncode} from\n{script}\n{self.output[-4000:]}"
        self.variables = dict(entry.split("=", 1) for entry in saved.read_text().split("\0") if entry)

    def serve(self, command, port):
        """Start a server as if in a second terminal, in place of any earlier one."""
        self.interrupt()
        self.server = self._start(f"exec {command.strip()} --port {port}")

        def listens():
            assert self.server.poll() is None, self.output
            return accepts_connections(port)

        wait_until(listens, command)

    def interrupt(self):
        """Press Ctrl-C in the server's terminal."""
        if self.server and self.server.poll() is None:
            os.killpg(self.server.pid, signal.SIGINT)
            self.server.wait(60)

    def _start(self, script):
        self.log = self.records / f"{len(os.listdir(self.records))}.log"
        with self.log.open("w") as log:
            return subprocess.Popen(
                ["bash", "-a", "-e", "-o", "pipefail", "-c", script],
                cwd=self.folder,
                env=self.variables,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )


def lines_not_printed(shown, printed):
    """Those of a page's lines of output that the real output lacks, in their order."""
    printed = " ".join(printed.split())
    missing = []
    position = 0
    for line in shown.splitlines():
        match = _pattern(line).search(printed, position)
        if match:
            position = match.end()
        else:
            missing.append(line)
    return missing


def _pattern(line):
    """`...` stands for any text. A number or an id stands for any other, unless it counts rows."""
    pieces = []
    for piece in " ".join(line.split()).split("..."):
        words = re.split(rf"(?<![\da-f]){_NUMBER_OR_ID}(?![\d,]* (?:test )?rows)", piece.strip())
        pieces.append(_NUMBER_OR_ID.join(re.escape(word) for word in words))
    return re.compile(".*?".join(pieces))
