"""The operations in which a task writes its loss and its outputs once, for every framework.

Tensors also take `+`, `-`, `*` and `/` with each other and with numbers. In training they take slices as well.
"""

from collections.abc import Sequence
from typing import Any, Protocol

Tensor = Any


class Ops(Protocol):
    """What every framework has."""

    def cast(self, x: Tensor, dtype: str) -> Tensor:
        """To `float32` or `float64`."""

    def column(self, x: Tensor, index: int) -> Tensor:
        """`x[..., index]`."""

    def exp(self, x: Tensor) -> Tensor: ...

    def log(self, x: Tensor) -> Tensor: ...

    def maximum(self, x: Tensor, y: Tensor) -> Tensor:
        """Of two tensors, cell by cell."""


class TrainingOps(Ops, Protocol):
    """TensorFlow and PyTorch. Where no axis is given, it is the last."""

    def square(self, x: Tensor) -> Tensor: ...

    def sigmoid(self, x: Tensor) -> Tensor: ...

    def softmax(self, x: Tensor) -> Tensor: ...

    def softplus(self, x: Tensor) -> Tensor: ...

    def sort(self, x: Tensor) -> Tensor:
        """In ascending order."""

    def constant_like(self, values: Sequence[float], x: Tensor) -> Tensor:
        """A vector of the type of `x`, and on its device."""

    def log_softmax(self, x: Tensor) -> Tensor: ...

    def concatenate(self, parts: Sequence[Tensor]) -> Tensor: ...

    def mean(self, x: Tensor, axis: int) -> Tensor: ...

    def logsumexp(self, x: Tensor, axis: int) -> Tensor: ...

    def cross_entropy(self, logits: Tensor, places: Tensor) -> Tensor:
        """Each row's loss, from `[rows, classes]` and the place of each row's class."""

    def sum_in_groups(self, x: Tensor, groups: Tensor) -> Tensor:
        """For each row of a matrix, the sum of the rows with its number in `groups`. Those lie next to each other."""

    def log_softmax_in_groups(self, x: Tensor, groups: Tensor) -> Tensor:
        """Of each column of a matrix, over the rows of each such group."""


class ServingOps(Ops, Protocol):
    """TensorFlow, ONNX, NumPy, and the formats that have no tensors."""

    def constant(self, values: Any, dtype: str) -> Tensor:
        """A number, or a list with a number for each column, to combine with tensors of that type."""

    def softmax(self, x: Tensor) -> Tensor:
        """Along the last axis."""

    def row_sums(self, x: Tensor) -> Tensor:
        """A matrix's sums, as `[rows, 1]`."""

    def at_least(self, x: Tensor, limit: float) -> Tensor:
        """As int64: 1 where `x` reaches the limit, which is first rounded to the type of `x`, and else 0."""

    def argmax(self, x: Tensor) -> Tensor:
        """The place of the largest in each row of a matrix."""

    def take(self, texts: Sequence[str], places: Tensor) -> Tensor:
        """The text at each place."""
