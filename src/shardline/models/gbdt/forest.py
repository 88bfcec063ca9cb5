"""LightGBM's trees as flat arrays, from which their form in each export is made."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from shardline.models.gbdt.links import Link
from shardline.tasks.label import Label
from shardline.tensors.backends.arrow import Array

Entries = dict[str, str]
"""One section of LightGBM's text format."""

_CATEGORICAL_BIT = 1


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

    A row goes left where its value is at most the threshold, or is an id in the node's set.
    """

    outputs: int
    link: Link
    """From what the trees add up to, to the task's scores."""
    roots: Array
    """Each tree's first node."""
    output_of_tree: Array
    """The output that each tree adds to."""
    column: Array
    threshold: Array
    left: Array
    right: Array
    value: Array
    sets: dict[int, Array]
    """For the nodes that split on ids: uint32 words, with a bit for each id."""

    @classmethod
    def parse(cls, texts: str | Sequence[str], label: Label) -> "Forest":
        """Of one booster's model text, or of those of a label's several boosters, whose outputs stand side by side."""
        if isinstance(texts, str):
            return cls._of_booster(texts, label)
        forests = [cls._of_booster(text, label) for text in texts]
        outputs = 0
        moved = []
        for forest in forests:
            moved.append(replace(forest, output_of_tree=forest.output_of_tree + outputs))
            outputs += forest.outputs
        return replace(cls._joined(moved), outputs=outputs)

    @classmethod
    def weighted_sum(cls, forests: Sequence["Forest"], weights: Sequence[float]) -> "Forest":
        """One whose total is the weighted sum of theirs. All have the same link, and read the same matrix."""
        pairs = zip(forests, weights, strict=True)
        return cls._joined([replace(forest, value=forest.value * weight) for forest, weight in pairs])

    @classmethod
    def _of_booster(cls, text: str, label: Label) -> "Forest":
        header, *trees = map(_entries, text.partition("end of trees")[0].split("\nTree="))
        link = Link.of(header["objective"].split()[0], label)

        roots = []
        parsed = []
        sets: dict[int, Array] = {}
        root = 0
        for tree in trees:
            leaf_values = _numbers(tree, "leaf_value", float)
            if root == 0:
                leaf_values -= link.centre
            nodes = _nodes(tree, root, leaf_values / link.unit)
            sets |= {root + split: words for split, words in _sets(tree).items()}
            roots.append(root)
            parsed.append(nodes)
            root += len(nodes.value)

        column, threshold, left, right, value = map(np.concatenate, zip(*parsed, strict=True))
        threshold[list(sets)] = -np.inf  # No value is at most that, so the set alone decides.
        outputs = int(header["num_tree_per_iteration"])
        output_of_tree = np.arange(len(roots)) % outputs
        return cls(outputs, link, np.array(roots), output_of_tree, column, threshold, left, right, value, sets)

    @classmethod
    def _joined(cls, forests: Sequence["Forest"]) -> "Forest":
        """All their trees, with the outputs and the link of the first."""
        sizes = [len(forest.value) for forest in forests]
        placed = list(zip(forests, (np.cumsum(sizes) - sizes).tolist(), strict=True))
        return replace(
            forests[0],
            roots=np.concatenate([forest.roots + start for forest, start in placed]),
            output_of_tree=np.concatenate([forest.output_of_tree for forest in forests]),
            column=np.concatenate([forest.column for forest in forests]),
            threshold=np.concatenate([forest.threshold for forest in forests]),
            left=np.concatenate([forest.left + start for forest, start in placed]),
            right=np.concatenate([forest.right + start for forest, start in placed]),
            value=np.concatenate([forest.value for forest in forests]),
            sets={start + node: words for forest, start in placed for node, words in forest.sets.items()},
        )

    def roots_of(self, output: int) -> list[int]:
        """Those of the trees that add to an output."""
        roots: list[int] = self.roots[self.output_of_tree == output].tolist()
        return roots

    def is_leaf(self, node: int) -> bool:
        return bool(self.left[node] == node)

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
        column=np.append(_numbers(tree, "split_feature", int), np.zeros(leaves, int)),
        threshold=np.append(_float32_below(_numbers(tree, "threshold", float)), np.zeros(leaves, np.float32)),
        left=children("left_child"),
        right=children("right_child"),
        value=np.append(np.zeros(splits), leaf_values),
    )


def _sets(tree: Entries) -> dict[int, Array]:
    """The words of each split on ids. Its threshold is the place of its set among those of the tree."""
    if "cat_boundaries" not in tree:
        return {}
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
