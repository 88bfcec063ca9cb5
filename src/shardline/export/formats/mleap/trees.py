"""A forest as MLeap's `gbt_regression`."""

from collections.abc import Iterator
from typing import Any

from shardline.export.formats.mleap.bundle import Stage, list_of, to_json
from shardline.models.gbdt.forest import Forest


def sum_of_trees(forest: Forest, output: int, matrix: str, width: int, total: str) -> Stage:
    """A stage that reads the column `matrix`, a vector of this width, and gives one output's `total`."""
    num_features = {"num_features": {"long": width}}
    names = []
    files = {}
    for place, root in enumerate(forest.roots_of(output)):
        name = f"tree{place}"
        names.append(name)
        files[f"{name}/model.json"] = to_json({"op": "decision_tree_regression", "attributes": num_features})
        files[f"{name}/tree.json"] = "".join(f"{to_json(node)}\n" for node in _nodes(forest, root))
    attributes = {"trees": list_of("string", names), "tree_weights": list_of("double", [1] * len(names))}
    return Stage("gbt_regression", {"features": matrix}, {"prediction": total}, attributes | num_features, files)


def _nodes(forest: Forest, node: int) -> Iterator[dict[str, Any]]:
    """A node, then all on its left, then all on its right."""
    if forest.is_leaf(node):
        yield {"type": "leaf", "values": [float(forest.value[node])]}
        return
    yield {"type": "internal", "split": {"featureIndex": int(forest.column[node]), **_split(forest, node)}}
    yield from _nodes(forest, forest.left[node])
    yield from _nodes(forest, forest.right[node])


def _split(forest: Forest, node: int) -> dict[str, Any]:
    if node not in forest.sets:
        return {"type": "continuous", "threshold": float(forest.threshold[node])}
    ids = forest.ids(node).tolist()
    return {"type": "categorical", "isLeft": True, "categories": ids, "numCategories": ids[-1] + 1}
