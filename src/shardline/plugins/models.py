"""What a model family is written against. Its entry point belongs to the group `shardline.models`.

`FormulaFamily` is the shortest way. `MatrixFamily` suits a library that has its own ONNX converter, `NetworkFamily` a
network that workers train, and `ModelFamily` anything else.
"""

from typing import TYPE_CHECKING

from shardline.models.base import ModelFamily
from shardline.models.fit import Fit
from shardline.models.matrix.family import MatrixFamily, MatrixPredictor
from shardline.models.matrix.formula import FormulaFamily
from shardline.models.matrix.table import Table
from shardline.models.members import Member
from shardline.models.networks.family import NetworkFamily
from shardline.models.offers import NamedWeights, OnnxGraph, Predictor, Stored, TensorFlowFunction
from shardline.tasks.label import Label
from shardline.tensors import expr

if TYPE_CHECKING:
    # These need the data libraries, so they serve annotations alone. Import them under TYPE_CHECKING too.
    from shardline.training.assignment import Assignment as Assignment
    from shardline.training.model_spec import ModelSpec as ModelSpec
    from shardline.training.recipe import Recipe as Recipe

__all__ = [
    "Fit",
    "FormulaFamily",
    "Label",
    "MatrixFamily",
    "MatrixPredictor",
    "Member",
    "ModelFamily",
    "NamedWeights",
    "NetworkFamily",
    "OnnxGraph",
    "Predictor",
    "Stored",
    "Table",
    "TensorFlowFunction",
    "expr",
]
