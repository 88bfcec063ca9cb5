"""The one encoder of tf.Example. Each function takes one message's bytes, or an array with those of each row.

An example maps names to features, and a feature is a list of byte strings, of floats or of integers.
"""

from collections.abc import Sequence

from shardline.compute.tfrecord.wire import Contents, concatenated, nested

# A feature's kind is the number of the field that holds its list.
BYTES = 1
FLOATS = 2
INTEGERS = 3

FEATURES = 1
"""The field of an example that holds its map. In a tf.SequenceExample, that is the context."""
FEATURE_LISTS = 2
"""The field of a tf.SequenceExample that holds its map of feature lists."""
ITEM = 1
"""The repeated field of a map or a list."""
KEY = 1
VALUE = 2


def byte_string(content: Contents) -> Contents:
    """One of the values of a feature of BYTES."""
    return nested(ITEM, content)


def entry(name: str, kind: int, values: Contents) -> Contents:
    """A feature under its name. The values are the entry's last bytes, so they can be overwritten in place.

    They are given end to end: each a `byte_string`, a little-endian float32, or a varint.
    """
    items = values if kind == BYTES else nested(ITEM, values)
    feature = nested(kind, items)
    return nested(ITEM, concatenated(nested(KEY, name.encode()), nested(VALUE, feature)))


def example(entries: Sequence[Contents]) -> Contents:
    """The message that holds these entries. They are its last bytes."""
    return nested(FEATURES, concatenated(*entries))
