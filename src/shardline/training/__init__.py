"""The training loop, its checkpoints, and the launching of its workers.

`ModelSpec` is what a user's own model is built from.
"""

from shardline.training.model_spec import ModelSpec

__all__ = ["ModelSpec"]
