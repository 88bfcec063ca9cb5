"""`Matrix.fill` for one row, with an expression for each column. The matrix must have no text and no bounds."""

import numpy as np

from shardline.models.matrix.layout import Matrix, Part
from shardline.tensors import scalars
from shardline.tensors.expr import Expr


def fill(matrix: Matrix, features: list[list[Expr]]) -> list[Expr]:
    columns = []
    for part, values in zip(matrix.parts, features, strict=True):
        columns += _columns(part, values)
    return columns


def _columns(part: Part, values: list[Expr]) -> list[Expr]:
    if part.holds_ids:
        return values
    if part.ids is None:
        noise = float(np.float32(part.noise))
        return [value * (abs(value) > noise) for value in values]
    places = [values] if part.is_list else [[value] for value in values]
    return [scalars.is_among(choice, ids) for ids in places for choice in part.ids]
