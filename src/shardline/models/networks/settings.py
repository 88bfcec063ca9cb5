"""The keys of `train` for a network with hidden layers."""

from typing import Annotated

from pydantic import Field

from shardline.spec.train import Count
from shardline.training.settings import LoopSettings


class LayerSettings(LoopSettings):
    """For `mlp` and `tabm`."""

    hidden: tuple[Count, ...] = (256, 128)
    """The widths of the hidden layers of `mlp` and `tabm`."""
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.1
    """The share of each hidden layer of `mlp` and `tabm` that is dropped in training."""
