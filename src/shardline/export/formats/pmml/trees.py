"""A forest as PMML's tree models. The matrix has no missing values, so they need no rule for those."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element

from shardline.export.formats.pmml.elements import element, fields_used_in, mining_schema, number, segmentation
from shardline.models.gbdt.forest import Forest


def sum_of_trees(forest: Forest, output: int, columns: Sequence[str], name: str) -> Element:
    """A model that gives one output's total, as the field `name`. `columns` are the fields of the matrix."""
    trees = []
    for root in forest.roots_of(output):
        nodes = _node(forest, root, columns, element("True"))
        schema = mining_schema(fields_used_in(nodes))
        trees.append(element("TreeModel", schema, nodes, functionName="regression", splitCharacteristic="binarySplit"))
    summed = segmentation("sum", trees)
    total = element("OutputField", name=name, optype="continuous", dataType="double", isFinalResult="false")
    schema = mining_schema(fields_used_in(summed))
    return element("MiningModel", schema, element("Output", total), summed, functionName="regression")


def _node(forest: Forest, node: int, columns: Sequence[str], predicate: Element) -> Element:
    """A row goes to the first child whose predicate holds."""
    if forest.is_leaf(node):
        return element("Node", predicate, score=number(forest.value[node]))
    left = _node(forest, forest.left[node], columns, _goes_left(forest, node, columns[forest.column[node]]))
    right = _node(forest, forest.right[node], columns, element("True"))
    return element("Node", predicate, left, right)


def _goes_left(forest: Forest, node: int, field: str) -> Element:
    if node not in forest.sets:
        return element("SimplePredicate", field=field, operator="lessOrEqual", value=number(forest.threshold[node]))
    ids = element("Array", type="real", text=" ".join(map(str, forest.ids(node))))
    return element("SimpleSetPredicate", ids, field=field, booleanOperator="isIn")
