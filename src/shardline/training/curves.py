"""Training curves as TensorBoard logs. Encoded here, because TensorBoard's own writer is a large install."""

import struct

from shardline.formats.tfrecord.framing import framed
from shardline.formats.tfrecord.wire import nested, varint
from shardline.training.checkpoint import Position


def logs(position: Position) -> dict[str, bytes]:
    """An event file for each split, by path. One that is written again only grows, so TensorBoard can follow it."""
    runs: dict[str, list[bytes]] = {"train": [], "validation": []}
    for epoch, time in zip(position.schedule.epochs, position.times, strict=True):
        runs["train"].append(_scalars(time, epoch.epoch, loss=epoch.loss, learning_rate=epoch.learning_rate))
        if epoch.validation_loss is not None:
            runs["validation"].append(_scalars(time, epoch.epoch, loss=epoch.validation_loss))
    header = struct.pack("<Bd", 0x09, position.times[0]) + nested(3, b"brain.Event:2")
    return {
        f"tensorboard/{run}/events.out.tfevents.0.shardline": framed([header, *events])
        for run, events in runs.items()
        if events
    }


def _scalars(time: float, step: int, **values: float) -> bytes:
    """An Event: wall_time (1), step (2), and a summary (5) of values (1) with a tag (1) and a simple_value (2)."""
    tagged = (nested(1, tag.encode()) + struct.pack("<Bf", 0x15, value) for tag, value in values.items())
    return struct.pack("<BdB", 0x09, time, 0x10) + varint(step) + nested(5, b"".join(nested(1, v) for v in tagged))
