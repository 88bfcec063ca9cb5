"""A task's operations in NumPy, for what must also be computed outside an exported model."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from shardline.tasks.tensor_ops import Tensor


class NumpyOps:
    def cast(self, x: Tensor, dtype: str) -> Tensor:
        return x.astype(dtype)

    def column(self, x: Tensor, index: int) -> Tensor:
        return x[..., index]

    def exp(self, x: Tensor) -> Tensor:
        return np.exp(x)

    def log(self, x: Tensor) -> Tensor:
        return np.log(x)

    def maximum(self, x: Tensor, y: Tensor) -> Tensor:
        return np.maximum(x, y)

    def constant(self, values: ArrayLike, dtype: str) -> Tensor:
        return np.asarray(values, dtype)

    def softmax(self, x: Tensor) -> Tensor:
        powers = np.exp(x - x.max(axis=-1, keepdims=True))
        return powers / self.row_sums(powers)

    def row_sums(self, x: Tensor) -> Tensor:
        return x.sum(axis=-1, keepdims=True)

    def at_least(self, x: Tensor, limit: float) -> Tensor:
        return (x >= np.asarray(limit, x.dtype)).astype(np.int64)

    def argmax(self, x: Tensor) -> Tensor:
        return x.argmax(axis=1)

    def take(self, texts: Sequence[str], places: Tensor) -> Tensor:
        return np.array(texts, object)[places]
