"""Texts as NumPy's bytes of a fixed width, made without a Python object for any of them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

# NumPy copies items of the first two widths fastest. Beyond the last, one long text would make all the others large.
_WIDTHS = (16, 32, 64)


def as_c_strings(texts: pa.Array) -> NDArray[np.bytes_] | None:
    """Each text's UTF-8, followed by at least one zero byte. None if a text is long, or has a zero byte of its own.

    The texts must have no nulls.
    """
    lengths = pc.binary_length(texts).to_numpy()
    longest = lengths.max(initial=0)
    width = next((width for width in _WIDTHS if width > longest), None)
    if width is None:
        return None
    padded = pc.ascii_rpad(texts, width, "\0")  # It counts bytes, whatever the characters are.
    data = np.frombuffer(padded.buffers()[2], np.uint8, count=len(texts) * width)
    if np.count_nonzero(data) != lengths.sum():
        return None
    return data.view(f"S{width}")
