"""The network as a `torch.export` program, which loads without the model's code."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from shardline.export.base import ExportFormat
from shardline.models.offers import TorchModule

if TYPE_CHECKING:
    from shardline.features.plan import Plan
    from shardline.tensors.backends.arrow import Array


class TorchProgram(ExportFormat):
    name = "pt2"
    path = "model.pt2"
    needs = TorchModule
    libraries = ("torch",)
    records_structure = True

    def write(self, predictor: TorchModule, plan: Plan, path: Path) -> None:
        import torch

        torch.export.save(predictor.to_torch_program(), path)

    def score(self, path: Path, blank: TorchModule, features: list[Array]) -> Array:
        import torch

        with torch.no_grad():
            return torch.export.load(path).module()(blank.inputs(features)).numpy()
