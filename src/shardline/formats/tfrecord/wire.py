"""TEMPORARY"""

from shardline.compute.tfrecord.wire import nested, varint

__all__ = ["nested", "varint"]
