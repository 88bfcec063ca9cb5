"""LightGBM's trees as flat arrays, from which the ONNX and the TensorFlow form are made."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from shardline.models.gbdt.objectives import LOG_LINK
from shardline.tasks.label import Label
from shardline.tensors.backends.arrow import Array

Link = Literal["identity", "log", "logistic", "softmax"]
Entries = dict[str, str]
"""One section of LightGBM's text format."""

_CATEGORICAL_BIT = 1
_LINKS: dict[str, Link] = {"binary": "logistic", "multiclass": "softmax", **dict.fromkeys(LOG_LINK, "log")}


class _Nodes(NamedTuple):
    """One tree's part of the forest's arrays: its splits, then its leaves."""

    column: Array
    threshold: Array
    left: Array
    right: Array
    value: Array


@dataclass(frozen=True)
class Forest:
    """The arrays have an entry for each node of all trees. A leaf is its own child.

    A row goes left where its value is at most the threshold, or is an id in the node's set. With several outputs,
    the trees take turns.
    """

    outputs: int
    link: Link
    """What the trees add up to: the label in standard deviations, the logarithm of the label over its mean, the
    positive class's logit, or a logit for each class."""
    roots: Array
    column: Array
    threshold: Array
    left: Array
    right: Array
    value: Array
    sets: dict[int, Array]
    """For the nodes that split on ids: uint32 words, with a bit for each id."""

    @classmethod
    def parse(cls, text: str, label: Label) -> "Forest":
        header, *trees = map(_entries, text.partition("end of trees")[0].split("\nTree="))
        link = _LINKS.get(header["objective"].split()[0], "identity")
        centre = np.log(label.mean) if link == "log" else label.mean
        unit = 1 if link == "log" else label.std

        roots = []
        parsed = []
        sets: dict[int, Array] = {}
        root = 0
        for tree in trees:
            leaf_values = _numbers(tree, "leaf_value", float)
            if root == 0:
                leaf_values -= centre
            nodes = _nodes(tree, root, leaf_values / unit)
            sets |= {root + split: words for split, words in _sets(tree).items()}
            roots.append(root)
            parsed.append(nodes)
            root += len(nodes.value)

        column, threshold, left, right, value = map(np.concatenate, zip(*parsed, strict=True))
        threshold[list(sets)] = -np.inf  # No value is at most that, so the set alone decides.
        outputs = int(header["num_tree_per_iteration"])
        return cls(outputs, link, np.array(roots), column, threshold, left, right, value, sets)

    def ids(self, node: int) -> Array:
        """Those in a node's set."""
        bits = np.unpackbits(self.sets[node].astype("<u4").view(np.uint8), bitorder="little")
        return np.flatnonzero(bits)


def _nodes(tree: Entries, root: int, leaf_values: Array) -> _Nodes:
    leaves = len(leaf_values)
    splits = leaves - 1

    def children(side: str) -> Array:
        # LightGBM numbers the leaves apart, and writes leaf n as the child -1 - n.
        written = _numbers(tree, side, int)
        of_splits = np.where(written < 0, splits - 1 - written, written)
        of_leaves = splits + np.arange(leaves)
        return root + np.append(of_splits, of_leaves)

    return _Nodes(
        column=np.pad(_numbers(tree, "split_feature", int), (0, leaves)),
        threshold=np.pad(_float32_below(_numbers(tree, "threshold", float)), (0, leaves)),
        left=children("left_child"),
        right=children("right_child"),
        value=np.pad(leaf_values, (splits, 0)),
    )


def _sets(tree: Entries) -> dict[int, Array]:
    """The words of each split on ids. Its threshold is the place of its set among those of the tree."""
    thresholds = _numbers(tree, "threshold", float)
    boundaries = _numbers(tree, "cat_boundaries", int)
    words = _numbers(tree, "cat_threshold", np.uint32)
    sets = {}
    for split in np.flatnonzero(_numbers(tree, "decision_type", int) & _CATEGORICAL_BIT).tolist():
        place = int(thresholds[split])
        sets[split] = words[boundaries[place] : boundaries[place + 1]]
    return sets


def _entries(section: str) -> Entries:
    entries = {}
    for line in section.splitlines():
        name, _, value = line.partition("=")
        entries[name] = value
    return entries


def _numbers(tree: Entries, name: str, dtype: type) -> Array:
    return np.array(tree.get(name, "").split(), dtype)


def _float32_below(thresholds: Array) -> Array:
    """Rounded down, which splits float32 values just as the float64 threshold does. The nearest would not."""
    with np.errstate(over="ignore"):
        nearest = thresholds.astype(np.float32)
    return np.where(nearest > thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest)
