"""The keys of `train` for the families that the loop trains."""

from typing import Annotated, Literal

from pydantic import Field

from shardline.spec.base import Section
from shardline.spec.train import Count


class LoopSettings(Section):
    """For the networks."""

    learning_rate: Annotated[float, Field(gt=0)] | None = None
    """Adam's step size at the start: by default 0.002, and 0.02 for `linear`. It halves after every second epoch in a
    row that brings no gain."""
    batch_size: Count | None = None
    """Rows per step, over all workers. By default from 32 to 1024, growing with the data."""
    epochs: Count = 100
    """The most passes over the train split."""
    patience: Count = 5
    """Stop after this many epochs with no gain on the validation split. The best epoch's weights are kept."""
    precision: Literal["float32", "mixed_bfloat16", "mixed_float16"] = "float32"
    """Mixed precision computes in 16 bits. The weights and the exported model stay float32."""
