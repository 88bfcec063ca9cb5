"""Named arrays as one file."""

import io

import numpy as np
import pytest

from shardline.training.npz import pack, unpack


def test_numpy_reads_every_array_in_order_whatever_its_name():
    arrays = {"10": np.arange(3), "2": np.float32(1.5), "file": np.eye(2), "allow_pickle": np.zeros(0)}
    packed = bytes(pack(arrays))
    for loaded in (unpack(packed), dict(np.load(io.BytesIO(packed)))):
        assert list(loaded) == list(arrays)
        np.testing.assert_equal(loaded, arrays)


def test_no_pickle_is_written():
    with pytest.raises(ValueError, match="allow_pickle"):
        pack({"objects": np.array([{}])})
