"""Beam's job servers and worker pool.

They listen on every address and have no option for it, so they run in a network namespace that has only loopback.
Whatever talks to them must run there too.
"""

import os
import shutil
import signal
import subprocess
import sys
import zipfile
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from support.programs import go, maven, unavailable, wait_until

JOB_PORT = 8099
POOL_PORT = 50000
_POMS = Path(__file__).with_name("job_servers")
_OPENED_PACKAGES = ["java.lang", "java.lang.invoke", "java.nio", "java.util", "sun.nio.ch", "sun.security.action"]
JVM_FLAGS = [
    "-Xmx1g",
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    "-Dspark.ui.enabled=false",
    *(f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in _OPENED_PACKAGES),
]


def prism():
    return go(f"github.com/apache/beam/sdks/v2/go/cmd/prism@v{version('apache-beam')}")


def job_server_jar(runner, folder):
    """A jar that starts Beam's job server for "flink" or "spark". It only refers to the libraries."""
    libraries = sorted(maven(_POMS / f"beam-{runner}.xml").glob("*.jar"))
    class_path = " ".join(library.as_uri() for library in libraries)
    # A manifest's lines are short. One that starts with a space goes on from the one before.
    wrapped = "\n ".join(class_path[start : start + 60] for start in range(0, len(class_path), 60))
    driver = f"org.apache.beam.runners.{runner}.{runner.title()}JobServerDriver"
    path = folder / f"{runner}-job-server.jar"
    with zipfile.ZipFile(path, "w") as jar:
        jar.writestr("META-INF/MANIFEST.MF", f"Main-Class: {driver}\nClass-Path: {wrapped}\n")
    return path


def job_server_command(runner, folder):
    """The command of the job server for "prism", "flink" or "spark". Flink and Spark run inside it, with two slots."""
    if runner == "prism":
        return [prism(), f"--job_port={JOB_PORT}", "--serve_http=false"]
    java = ["java", *JVM_FLAGS, f"-Djava.io.tmpdir={folder}", "-jar", job_server_jar(runner, folder)]
    master = "--flink-master=[local]" if runner == "flink" else "--spark-master-url=local[2]"
    ports = [f"--job-port={JOB_PORT}", "--artifact-port=0", "--expansion-port=0"]
    return [*java, master, *ports, f"--artifacts-dir={folder / 'artifacts'}"]


@dataclass(frozen=True)
class Network:
    """A network namespace, held open by the process with this id."""

    pid: int

    def command(self, *words):
        """A command that runs inside the namespace."""
        enter = ["nsenter", f"--target={self.pid}", "--user", "--net", "--preserve-credentials"]
        return [*enter, *map(str, words)]

    def listens(self, port):
        tables = [Path(f"/proc/{self.pid}/net/{name}") for name in ("tcp", "tcp6")]
        sockets = [line.split() for table in tables if table.exists() for line in table.read_text().splitlines()]
        return any(fields[1].endswith(f":{port:04X}") and fields[3] == "0A" for fields in sockets)

    @contextmanager
    def serving(self, command, port, log, **options):
        """Run a server for the length of the block, which starts once it listens. Its children end with it."""
        with open(log, "wb") as output:
            process = subprocess.Popen(
                self.command(*command), stdout=output, stderr=output, start_new_session=True, **options
            )

        def listens():
            assert process.poll() is None, Path(log).read_text()
            return self.listens(port)

        try:
            wait_until(listens, command[0], 300)
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            wait_until(lambda: not self.listens(port), f"the end of {command[0]}")

    def worker_pool(self, port, log, hidden=None, **variables):
        """Beam's pool for `environment_type: EXTERNAL`, which starts a Python process for each worker.

        The folder `hidden` is another one to them, as it would be on another machine.
        """
        command = [sys.executable, "-m", "apache_beam.runners.worker.worker_pool_main", f"--service_port={port}"]
        if hidden:
            command = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', hidden, *command]
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        return self.serving(command, port, log, env=os.environ | {"PATH": path} | variables)


@contextmanager
def private_network():
    for program in ("unshare", "nsenter", "ip"):
        if not shutil.which(program):
            unavailable(f"a network namespace needs {program} on the PATH")
    command = ["unshare", "--map-root-user", "--net", "sh", "-c", "ip link set lo up && echo ready && exec cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as holder:
        answer = holder.stdout.readline().decode().strip()
        if answer != "ready":
            unavailable(f"cannot make a network namespace: {answer}")
        yield Network(holder.pid)
