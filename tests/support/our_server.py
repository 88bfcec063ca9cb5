"""`shardline serve` as a process, and a plain HTTP client for it."""

import gzip
import http.client
import json
import socket
import subprocess
import threading
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from support.cli import COMMAND
from support.programs import free_port, serving


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @classmethod
    def of(cls, response):
        return cls(response.status, response.headers, response.read())

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def version(self):
        return self.headers["Shardline-Version"]


@dataclass
class Server:
    process: subprocess.Popen
    port: int
    output_file: Path

    @property
    def output(self):
        return self.output_file.read_text()

    def ask(self, path, body=None, headers={}, method=None):
        """A GET, or with a body a POST. A dict is sent as JSON, and an iterator in chunks."""
        if isinstance(body, dict):
            body = json.dumps(body)
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            connection.request(method or ("GET" if body is None else "POST"), path, body, headers)
            return Reply.of(connection.getresponse())

    def predict(self, rows, headers={}):
        reply = self.ask("/predict", {"rows": rows}, headers)
        assert reply.status == 200, reply.body
        return reply

    def metric(self, name, **labels):
        """The sum of the samples that have these labels, as Prometheus's own parser reads them."""
        return sum(sample.value for sample in self.samples(name) if labels.items() <= sample.labels.items())

    def samples(self, name):
        families = text_string_to_metric_families(self.ask("/metrics").body.decode())
        return [sample for family in families for sample in family.samples if sample.name == f"shardline_{name}"]

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=60)

    def begin_request(self, body_bytes):
        """A connection on which the server has taken up a request, and waits for its body."""
        connection = self.connect()
        head = f"POST /predict HTTP/1.1\r\nHost: test\r\nContent-Length: {body_bytes}\r\nExpect: 100-continue\r\n\r\n"
        connection.sendall(head.encode())
        assert connection.recv(1000).startswith(b"HTTP/1.1 100 Continue")
        return connection

    def stop(self):
        """Send SIGTERM, and return the exit status."""
        self.process.terminate()
        return self.process.wait(60)


def reply_on(connection):
    with closing(http.client.HTTPResponse(connection)) as response:
        response.begin()
        return Reply.of(response)


def logged(folder):
    """The lines of a request log, read with nothing of ours."""
    paths = sorted(folder.glob("served_on=*/*.jsonl.gz"))
    return [json.loads(line) for path in paths for line in gzip.decompress(path.read_bytes()).splitlines()]


@contextmanager
def our_server(folder, model, *flags):
    """Serve a model for the length of the block. What the server prints goes to a file in the folder."""
    port = free_port()
    output_file = folder / f"server-{port}.txt"
    command = [*COMMAND, "serve", str(model), "--port", str(port), *map(str, flags)]
    with serving(command, port, output_file, cwd=folder) as process:
        yield Server(process, port, output_file)
    assert "Traceback" not in output_file.read_text()


@contextmanager
def steady_requests(server, rows, clients=2):
    """Keep asking for the length of the block. Gives the list of replies, and fails unless all were predictions."""
    replies = []
    failures = []
    finished = threading.Event()

    def keep_asking():
        try:
            while not finished.wait(0.005):
                replies.append(server.predict(rows))
        except Exception as error:
            failures.append(error)

    threads = [threading.Thread(target=keep_asking) for _ in range(clients)]
    for thread in threads:
        thread.start()
    try:
        yield replies
    finally:
        finished.set()
        for thread in threads:
            thread.join()
    assert failures == []
