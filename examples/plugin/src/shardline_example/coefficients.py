"""An export format. It asks only for named weights, so `ridge` gives it, and so does Shardline's own `linear`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING

from shardline.plugins import np
from shardline.plugins.exports import ExportFormat, NamedWeights

if TYPE_CHECKING:
    from shardline.plugins.exports import Plan


class Coefficients(ExportFormat):
    """A linear model's weights as JSON: nested lists of numbers, by name."""

    name = "coefficients"
    path = "coefficients.json"
    needs = NamedWeights

    def write(self, predictor: NamedWeights, plan: Plan, path: Path) -> None:
        weights = {name: values.tolist() for name, values in predictor.named_weights().items()}
        path.write_text(json.dumps(weights, indent=2, sort_keys=True))

    def score(self, path: Path, blank: NamedWeights, features: list[np.ndarray]) -> np.ndarray:
        """The export step keeps the file only if this gives what the trainer gave."""
        weights = json.loads(path.read_text())
        blank.restore({name: np.array(values) for name, values in weights.items()})
        return blank.predict(features)
