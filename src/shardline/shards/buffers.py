"""Memory for shards and blocks. Arrow's pool aligns it as TensorFlow wants it, and uses it again without page faults.

Those cost more than reading a shard, and once a process has made a `tf.data` generator, `malloc` gives each large
allocation back to the system.
"""

import resource
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardline.store import files


def empty(count: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    return np.frombuffer(pa.allocate_buffer(count * dtype.itemsize, _pool()), dtype)


def read(uri: str) -> pa.Buffer:
    """A whole file. A remote one stays where its client has put it."""
    path = files.local_path(uri)
    if path is None:
        return pa.py_buffer(files.read(uri))
    with pa.OSFile(str(path), memory_pool=_pool()) as stream:
        return stream.read_buffer()


def _pool() -> pa.MemoryPool:
    """Arrow's own reserves a gigabyte of addresses, which under `ulimit -v` the model would lack."""
    address_limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    return pa.default_memory_pool() if address_limit == resource.RLIM_INFINITY else pa.system_memory_pool()
