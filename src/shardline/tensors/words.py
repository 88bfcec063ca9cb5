"""What the primitive `split_words` does, which each back end must do to the byte.

ONNX can cut a string at one fixed delimiter and can join two strings, and has no other operator that changes a string
without a locale. So a text is taken apart by a list of cuts, one after the other. Each row starts as one piece, and
each cut does this:

1. It splits every piece at the first `most` places where the delimiter stands.
2. It puts the prefix before each part that followed a delimiter.
3. It drops the parts that are empty.
4. It keeps the first `length` parts of each row, so that the work on a long text is bounded.
"""

from typing import NamedTuple


class Cut(NamedTuple):
    delimiter: bytes
    most: int
    """ONNX pads the parts of all pieces to the largest number, so this bounds what one odd piece costs a batch."""
    prefix: bytes = b""
