"""Starting a server, and loading it with wrk."""

import json
import os
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_SECONDS_TO_START = 120
# Each connection goes round the bodies, which the file holds one to a line.
_WRK_SCRIPT = """
local requests, last = {}, 0
function init(args)
  for body in io.lines(args[1]) do
    table.insert(requests, wrk.format("POST", nil, {["Content-Type"] = "application/json"}, body))
  end
end
function request()
  last = last % #requests + 1
  return requests[last]
end
function done(summary, latency)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.status + errors.timeout
  local seconds = summary.duration / 1e6
  print(failed, summary.requests / seconds, latency:percentile(50) / 1e3, latency:percentile(99) / 1e3)
end
"""


@dataclass(frozen=True)
class Timing:
    per_second: float
    median_ms: float
    p99_ms: float


def post(url: str, body: Any) -> Any:
    request = urllib.request.Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    with urllib.request.urlopen(request) as response:
        return json.load(response)


def load(url: str, bodies: Sequence[Any], connections: int, seconds: int, folder: Path) -> Timing:
    """Each connection sends its next request as soon as it has an answer."""
    script = folder / "wrk.lua"
    script.write_text(_WRK_SCRIPT)
    lines = folder / "bodies.jsonl"
    lines.write_text("".join(f"{json.dumps(body)}\n" for body in bodies))
    options = ["--threads=1", f"--connections={connections}", f"--duration={seconds}s", "--timeout=30s"]
    printed = subprocess.check_output(["wrk", *options, f"--script={script}", url, "--", lines], text=True)
    failed, *figures = map(float, printed.splitlines()[-1].split())
    if failed:
        raise SystemExit(f"{failed:.0f} requests to {url} failed")
    return Timing(*figures)


@contextmanager
def shardline_serve(model: str) -> Iterator[str]:
    port = _free_port()
    with _running([sys.executable, "-m", "shardline", "serve", model, "--port", str(port)], port, {}) as url:
        yield url


@contextmanager
def mlserver(program: str, model: str, name: str, folder: Path) -> Iterator[str]:
    """At its quickest for one process: no pool of workers, no log of requests and no compression."""
    port = _free_port()
    ports = {"http_port": port, "grpc_port": _free_port(), "metrics_port": _free_port()}
    settings = {"host": "127.0.0.1", "parallel_workers": 0, "debug": False, "gzip_enabled": False, **ports}
    runtime = {"name": name, "implementation": "serving_peer.OnnxRuntime", "parameters": {"uri": f"{model}/model.onnx"}}
    (folder / "settings.json").write_text(json.dumps(settings | {"metrics_dir": str(folder / "metrics")}))
    (folder / "model-settings.json").write_text(json.dumps(runtime))
    with _running([program, "start", str(folder)], port, {"PYTHONPATH": str(Path(__file__).parent)}) as url:
        yield url


@contextmanager
def _running(command: Sequence[str], port: int, variables: Mapping[str, str]) -> Iterator[str]:
    url = f"http://127.0.0.1:{port}"
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, env=os.environ | variables, stdout=quiet, stderr=quiet) as server:
        try:
            deadline = time.monotonic() + _SECONDS_TO_START
            while not _is_ready(url):
                if server.poll() is not None or time.monotonic() > deadline:
                    raise SystemExit(f"this did not start: {' '.join(command)}")
                time.sleep(0.2)
            yield url
        finally:
            server.terminate()


def _is_ready(url: str) -> bool:
    try:
        urllib.request.urlopen(f"{url}/v2/health/ready").close()
    except OSError:
        return False
    return True


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]
