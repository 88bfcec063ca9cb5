"""LightGBM's trees as flat arrays, from which the ONNX and the TensorFlow form are made."""

from dataclasses import dataclass

import numpy as np

from shardline.features.schema import Label
from shardline.tensors.backends.arrow import Array
from shardline.training.gbdt import LOG_LINK

_CATEGORICAL = 1


@dataclass(frozen=True)
class Forest:
    """The arrays have an entry for each node of all trees. A leaf is its own child.

    A row goes left where its value is at most the threshold, or is an id in the node's set. With several outputs,
    the trees take turns. They add up to logits, or to the label in standard deviations.
    """

    outputs: int
    exponential: bool
    """Whether they add up to the logarithm of the label over its mean instead."""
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
        head, *trees = (_entries(part) for part in text.partition("end of trees")[0].split("\nTree="))
        outputs, exponential = int(head["num_tree_per_iteration"]), head["objective"].split()[0] in LOG_LINK
        roots: list[int] = []
        nodes, sets, root = [], {}, 0
        for tree in trees:
            value = _numbers(tree, "leaf_value", float)
            splits, leaves = len(value) - 1, root + len(value) - 1 + np.arange(len(value))
            threshold = _numbers(tree, "threshold", float)
            bounds, words = _numbers(tree, "cat_boundaries", int), _numbers(tree, "cat_threshold", np.uint32)
            for node in np.flatnonzero(_numbers(tree, "decision_type", int) & _CATEGORICAL).tolist():
                place, threshold[node] = int(threshold[node]), -np.inf
                sets[root + node] = words[bounds[place] : bounds[place + 1]]
            if label.task == "regression":
                value -= 0 if roots else np.log(label.mean) if exponential else label.mean
                value /= 1 if exponential else label.std
            children = (_numbers(tree, side, int) for side in ("left_child", "right_child"))
            nodes.append(
                [
                    np.pad(_numbers(tree, "split_feature", int), (0, len(value))),
                    np.pad(_float32_below(threshold), (0, len(value))),
                    # LightGBM numbers the leaves apart, and writes leaf n as the child -1 - n.
                    *(np.append(root + np.where(child < 0, splits + ~child, child), leaves) for child in children),
                    np.pad(value, (splits, 0)),
                ]
            )
            roots.append(root)
            root += splits + len(value)
        column, threshold, left, right, value = map(np.concatenate, zip(*nodes, strict=True))
        return cls(outputs, exponential, np.array(roots), column, threshold, left, right, value, sets)

    def ids(self, node: int) -> Array:
        return np.flatnonzero(np.unpackbits(self.sets[node].astype("<u4").view(np.uint8), bitorder="little"))


def _entries(text: str) -> dict[str, str]:
    return {name: value for name, _, value in (line.partition("=") for line in text.splitlines())}


def _numbers(tree: dict[str, str], name: str, kind: type) -> Array:
    return np.array(tree.get(name, "").split(), kind)


def _float32_below(thresholds: Array) -> Array:
    """Rounded down, which splits float32 values just as the float64 threshold does. The nearest would not."""
    with np.errstate(over="ignore"):
        nearest = thresholds.astype(np.float32)
    return np.where(nearest > thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest)
