"""TEMPORARY"""

from shardline.compute.tfrecord.framing import FOOTER, HEADER, checksums, framed, header, is_tfrecord

__all__ = ["FOOTER", "HEADER", "checksums", "framed", "header", "is_tfrecord"]
