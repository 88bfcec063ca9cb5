"""Starting the workers as local processes, and waiting for them."""

import json
import socket
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from shardline.compute import process
from shardline.errors import ShardlineError
from shardline.shards.loading import Shards
from shardline.spec.train import TrainSettings


def launch(shards: Shards, settings: TrainSettings, folder: Path) -> dict[str, Any]:
    """Train, leave the model in `folder`, and return the history."""
    environments: list[dict[str, str]] = [{}]
    if settings.workers > 1:
        cluster = {"worker": [f"localhost:{port}" for port in _free_ports(settings.workers)]}
        environments = [
            {"TF_CONFIG": json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})}
            for index in range(settings.workers)
        ]
    histories = process.call_together("shardline.training.keras_loop:train", (shards, settings, folder), environments)
    if len({history.pop("weights_sum") for history in histories}) > 1:
        raise ShardlineError("the workers ended with different weights")
    history: dict[str, Any] = histories[0]
    return history


def _free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]
