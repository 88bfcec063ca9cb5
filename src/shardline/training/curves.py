"""Training curves as TensorBoard logs.

Encoded here, because importing tensorboardX loads PyTorch where that is installed: 2.1 CPU seconds in every worker.
"""

import struct

from shardline.compute.tfrecord.framing import framed
from shardline.compute.tfrecord.wire import nested, varint
from shardline.training.checkpoint import Position

# The fields of TensorFlow's Event, Summary and Summary.Value. Those of a fixed size are given with their wire type.
_EVENT_WALL_TIME = 0x09
_EVENT_STEP = 0x10
_EVENT_VERSION_TEXT = 3
_EVENT_SUMMARY = 5
_SUMMARY_VALUE = 1
_VALUE_TAG = 1
_VALUE_NUMBER = 0x15


def logs(position: Position) -> dict[str, bytes]:
    """An event file for each split, by path. One that is written again only grows, so TensorBoard can follow it."""
    if not position.times:
        return {}
    events: dict[str, list[bytes]] = {"train": [], "validation": []}
    for epoch, time in zip(position.schedule.epochs, position.times, strict=True):
        events["train"].append(_scalars(time, epoch.epoch, loss=epoch.loss, learning_rate=epoch.learning_rate))
        if epoch.validation_loss is not None:
            events["validation"].append(_scalars(time, epoch.epoch, loss=epoch.validation_loss))
    header = _wall_time(position.times[0]) + nested(_EVENT_VERSION_TEXT, b"brain.Event:2")
    return {
        f"tensorboard/{split}/events.out.tfevents.0.shardline": framed([header, *events[split]])
        for split in events
        if events[split]
    }


def _wall_time(time: float) -> bytes:
    return struct.pack("<Bd", _EVENT_WALL_TIME, time)


def _scalars(time: float, step: int, **numbers: float) -> bytes:
    summary = b""
    for tag, number in numbers.items():
        value = nested(_VALUE_TAG, tag.encode()) + struct.pack("<Bf", _VALUE_NUMBER, number)
        summary += nested(_SUMMARY_VALUE, value)
    return _wall_time(time) + bytes([_EVENT_STEP]) + varint(step) + nested(_EVENT_SUMMARY, summary)
