"""A forest as ONNX's TreeEnsembleRegressor."""

from typing import Any

import numpy as np

from shardline.export.networks.forest import Forest
from shardline.features.schema import Label
from shardline.tensors.backends.onnx import Builder, Name


def scores(builder: Builder, forest: Forest, matrix: Name, label: Label) -> Name:
    # With a float64 input the runtime also adds in float64. In float32, a thousand trees would miss parity.
    total = builder.node(
        "TreeEnsembleRegressor", builder.cast(matrix, "float64"), domain="ai.onnx.ml", **_attributes(forest)
    )
    if forest.exponential:
        change = builder.subtract(builder.node("Exp", builder.cast(total, "float64")), builder.constant(1))
        return builder.multiply(change, builder.constant(label.mean / label.std))
    if label.task == "binary":
        total = builder.multiply(total, builder.tensor(np.array([0, 1], np.float32)))
    return builder.node("Softmax", total, axis=1) if label.classes else total


def _attributes(forest: Forest) -> dict[str, Any]:
    """The operator has no test for a set. That becomes a chain of tests for one id, which share their true branch."""
    nodes = np.arange(len(forest.left))
    ids = {node: forest.ids(node) for node in forest.sets}
    lengths = np.ones(len(nodes), int)
    lengths[list(ids)] = list(map(len, ids.values()))
    first, source = np.cumsum(lengths) - lengths, nodes.repeat(lengths)
    tree = np.searchsorted(forest.roots, source, "right") - 1
    root, place = first[forest.roots][tree], np.arange(len(source))

    leaf, values = (forest.left == nodes)[source], forest.threshold[source]
    modes = np.where(leaf, "LEAF", "BRANCH_LEQ")
    for node, members in ids.items():
        chain = slice(first[node], first[node] + len(members))
        values[chain], modes[chain] = members, "BRANCH_EQ"
    otherwise = np.where(place + 1 < (first + lengths)[source], place + 1, first[forest.right][source])
    arrays = {
        "nodes_treeids": tree,
        "nodes_nodeids": place - root,
        "nodes_featureids": forest.column[source],
        "nodes_modes": modes,
        "nodes_values": values,
        "nodes_truenodeids": np.where(leaf, 0, first[forest.left][source] - root),
        "nodes_falsenodeids": np.where(leaf, 0, otherwise - root),
        "target_treeids": tree[leaf],
        "target_nodeids": (place - root)[leaf],
        "target_ids": tree[leaf] % forest.outputs,
        "target_weights": forest.value[source][leaf],
    }
    return {"n_targets": forest.outputs} | {name: array.tolist() for name, array in arrays.items()}
