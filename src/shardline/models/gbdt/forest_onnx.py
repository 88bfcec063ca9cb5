"""A forest as ONNX's TreeEnsembleRegressor."""

import numpy as np
from onnx import AttributeProto, NodeProto

from shardline.models.gbdt.forest import Forest
from shardline.tensors.backends.arrow import Array
from shardline.tensors.backends.onnx import Builder, Name


def scores(builder: Builder, forest: Forest, matrix: Name) -> Name:
    """The task's scores for a float32 matrix."""
    return forest.link.in_onnx(builder, sum_of_trees(builder, forest, matrix))


def sum_of_trees(builder: Builder, forest: Forest, matrix: Name) -> Name:
    """The total before the link, as float32 `[rows, outputs]`."""
    # With a float64 input the runtime also adds in float64. In float32, a thousand trees would miss parity.
    values = builder.cast(matrix, "float64")
    total = builder.node("TreeEnsembleRegressor", values, domain="ai.onnx.ml", n_targets=forest.outputs)
    for name, array in _attributes(forest).items():
        _add_list(builder.nodes[-1], name, array)
    return total


def _add_list(node: NodeProto, name: str, array: Array) -> None:
    """ONNX's own helper checks each item's type in Python, which takes seconds for an ensemble's million nodes."""
    if array.dtype.kind == "S":
        node.attribute.add(name=name, type=AttributeProto.STRINGS, strings=array.tolist())
    elif array.dtype.kind == "f":
        node.attribute.add(name=name, type=AttributeProto.FLOATS, floats=array.tolist())
    else:
        node.attribute.add(name=name, type=AttributeProto.INTS, ints=array.tolist())


def _attributes(forest: Forest) -> dict[str, Array]:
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
    modes = np.where(is_leaf, b"LEAF", b"BRANCH_LEQ")
    for node, ids in ids_by_node.items():
        values[starts[node] : ends[node]] = ids
        modes[starts[node] : ends[node]] = b"BRANCH_EQ"
    if_true = starts[forest.left][node_of]
    chain_goes_on = entries + 1 < ends[node_of]
    if_false = np.where(chain_goes_on, entries + 1, starts[forest.right][node_of])

    return {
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
