"""A model family. Its scores are written once, and run in NumPy, and in TensorFlow and ONNX in an exported model."""

from __future__ import annotations

from typing import Annotated

from pydantic import Field

from shardline.plugins import Section, np
from shardline.plugins.models import FormulaFamily, Label, Table, expr

LEAST_PROBABILITY = 0.01


class RidgeSettings(Section):
    """For `ridge`."""

    alpha: Annotated[float, Field(gt=0)] = 1.0
    """How strongly `ridge` pulls its coefficients towards 0."""


class Ridge(FormulaFamily):
    """Least squares with a penalty on the coefficients. Each class is a target of 0 and 1."""

    name = "ridge"
    Settings = RidgeSettings

    def fit(self, table: Table) -> dict[str, np.ndarray]:
        alpha = self.settings.part(RidgeSettings).alpha
        values = table.values.astype(float)
        targets = table.targets()
        weights = np.ones(len(table)) if table.weights is None else table.weights

        # Centring keeps the intercept out of the penalty.
        centre = np.average(values, axis=0, weights=weights)
        centred = values - centre
        weighted = centred.T * weights
        coefficients = np.linalg.solve(weighted @ centred + alpha * np.eye(len(centre)), weighted @ targets)
        intercept = np.average(targets, axis=0, weights=weights) - centre @ coefficients
        return {"coefficients": coefficients, "intercept": intercept}

    def formula(self, values: expr.Expr, weights: dict[str, np.ndarray], label: Label) -> expr.Expr:
        scores = expr.affine(values, weights["coefficients"], weights["intercept"])
        if not label.classes:
            return scores
        # A straight line leaves the range of a probability, so it is cut off, and each row divided by its sum.
        shares = expr.clip(scores, LEAST_PROBABILITY, 1)
        return shares / expr.affine(shares, np.ones((len(label.classes), 1)), [0])
