"""A forest as ONNX's TreeEnsembleRegressor."""

from typing import Any

import numpy as np

from shardline.models.gbdt.forest import Forest
from shardline.tensors.backends.onnx import Builder, Name


def scores(builder: Builder, forest: Forest, matrix: Name) -> Name:
    """The task's scores for a float32 matrix."""
    return forest.link.in_onnx(builder, sum_of_trees(builder, forest, matrix))


def sum_of_trees(builder: Builder, forest: Forest, matrix: Name) -> Name:
    """The total before the link, as float32 `[rows, outputs]`."""
    # With a float64 input the runtime also adds in float64. In float32, a thousand trees would miss parity.
    values = builder.cast(matrix, "float64")
    return builder.node("TreeEnsembleRegressor", values, domain="ai.onnx.ml", **_attributes(forest))


def _attributes(forest: Forest) -> dict[str, Any]:
    """The operator has no test for a set. That becomes a chain of tests for one id, which share their true branch.

    So each node of the forest becomes one or more entries, which the operator numbers from 0 in each tree.
    """
    nodes = np.arange(len(forest.left))
    ids_by_node = {node: forest.ids(node) for node in forest.sets}
    entry_counts = np.ones(len(nodes), int)
    for node, ids in ids_by_node.items():
        entry_counts[node] = len(ids)
    ends = np.cumsum(entry_counts)
    starts = ends - entry_counts

    # From here on, each array has an item for each entry.
    node_of = nodes.repeat(entry_counts)
    entries = np.arange(len(node_of))
    tree = np.searchsorted(forest.roots, node_of, "right") - 1
    tree_start = starts[forest.roots][tree]
    is_leaf = (forest.left == nodes)[node_of]
    values = forest.threshold[node_of]
    modes = np.where(is_leaf, "LEAF", "BRANCH_LEQ")
    for node, ids in ids_by_node.items():
        values[starts[node] : ends[node]] = ids
        modes[starts[node] : ends[node]] = "BRANCH_EQ"
    if_true = starts[forest.left][node_of]
    chain_goes_on = entries + 1 < ends[node_of]
    if_false = np.where(chain_goes_on, entries + 1, starts[forest.right][node_of])

    arrays = {
        "nodes_treeids": tree,
        "nodes_nodeids": entries - tree_start,
        "nodes_featureids": forest.column[node_of],
        "nodes_modes": modes,
        "nodes_values": values,
        "nodes_truenodeids": np.where(is_leaf, 0, if_true - tree_start),
        "nodes_falsenodeids": np.where(is_leaf, 0, if_false - tree_start),
        "target_treeids": tree[is_leaf],
        "target_nodeids": (entries - tree_start)[is_leaf],
        "target_ids": forest.output_of_tree[tree[is_leaf]],
        "target_weights": forest.value[node_of][is_leaf],
    }
    return {"n_targets": forest.outputs} | {name: array.tolist() for name, array in arrays.items()}
