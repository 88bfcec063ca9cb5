"""A PyTorch state dict. It holds tensors alone, so it loads with `weights_only`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from shardline.export.base import ExportFormat
from shardline.models.offers import TorchModule

if TYPE_CHECKING:
    from shardline.features.plan import Plan
    from shardline.tensors.backends.arrow import Array


class TorchWeights(ExportFormat):
    name = "pt"
    path = "model.pt"
    needs = TorchModule
    libraries = ("torch",)

    def write(self, predictor: TorchModule, plan: Plan, path: Path) -> None:
        import torch

        torch.save(predictor.model.state_dict(), path)

    def score(self, path: Path, blank: TorchModule, features: list[Array]) -> Array:
        import torch

        blank.model.load_state_dict(torch.load(path, weights_only=True))
        return blank.predict(features)
