"""Models, the training loop, and the launching of its workers. `ModelSpec` is what a user's own model is built from."""

from shardline.training.recipe import ModelSpec

__all__ = ["ModelSpec"]
