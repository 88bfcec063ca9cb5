"""The files of a train artifact."""

import json
from typing import Any

from shardline.spec.train import UNKEYED
from shardline.store import files
from shardline.store.artifact import Artifact, check_format
from shardline.training import curves
from shardline.training.assignment import Assignment
from shardline.training.checkpoint import Arrays, Checkpoint, pack, unpack
from shardline.training.recipe import Recipe

_RECIPE, _WEIGHTS, _HISTORY = "network/recipe.json", "network/weights.npz", "history.json"
_FORMAT_VERSION = 1


def contents(assignment: Assignment, last: Checkpoint) -> dict[str, Any]:
    position, version = last.position, {"format_version": _FORMAT_VERSION}
    recipe = assignment.recipe.model_dump(mode="json", exclude={"settings": UNKEYED})
    history = position.schedule.model_dump(exclude={"learning_rate"}) | {"batch_size": assignment.batch_size}
    history |= position.model_dump(include={"parameters", "resumed", "fingerprints"})
    return {
        _RECIPE: files.to_json(version | recipe),
        _WEIGHTS: pack(last.best),
        _HISTORY: files.to_json(version | history),
        **curves.logs(position),
    }


def load(artifact: Artifact) -> tuple[Recipe, Arrays]:
    document = json.loads(artifact.read(_RECIPE))
    check_format(artifact.uri_of(_RECIPE), document.pop("format_version"), _FORMAT_VERSION)
    return Recipe.model_validate(document), unpack(artifact.read(_WEIGHTS))
