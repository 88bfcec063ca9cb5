"""Training data. `Shards` reads it as NumPy batches, a `tf.data.Dataset` or a PyTorch dataset.

Importing this loads neither framework.
"""

from shardline.shards.loading import Shards

__all__ = ["Shards"]
