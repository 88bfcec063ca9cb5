"""A task's operations in PyTorch, for training."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional


class TorchOps:
    def cast(self, x: Tensor, dtype: str) -> Tensor:
        return x.to(getattr(torch, dtype))

    def column(self, x: Tensor, index: int) -> Tensor:
        return x[..., index]

    def exp(self, x: Tensor) -> Tensor:
        return x.exp()

    def log(self, x: Tensor) -> Tensor:
        return x.log()

    def maximum(self, x: Tensor, y: Tensor) -> Tensor:
        return torch.maximum(x, y)

    def square(self, x: Tensor) -> Tensor:
        return x.square()

    def sigmoid(self, x: Tensor) -> Tensor:
        return x.sigmoid()

    def softmax(self, x: Tensor) -> Tensor:
        return x.softmax(-1)

    def softplus(self, x: Tensor) -> Tensor:
        return functional.softplus(x)

    def sort(self, x: Tensor) -> Tensor:
        return x.sort(-1).values

    def constant_like(self, values: Sequence[float], x: Tensor) -> Tensor:
        return x.new_tensor(values)

    def log_softmax(self, x: Tensor) -> Tensor:
        return x.log_softmax(-1)

    def concatenate(self, parts: Sequence[Tensor]) -> Tensor:
        return torch.cat(list(parts), -1)

    def mean(self, x: Tensor, axis: int) -> Tensor:
        return x.mean(axis)

    def logsumexp(self, x: Tensor, axis: int) -> Tensor:
        return x.logsumexp(axis)

    def cross_entropy(self, logits: Tensor, places: Tensor) -> Tensor:
        return functional.cross_entropy(logits, places, reduction="none")

    def sum_in_groups(self, x: Tensor, groups: Tensor) -> Tensor:
        return _in_groups("sum", x, groups)

    def log_softmax_in_groups(self, x: Tensor, groups: Tensor) -> Tensor:
        shifted = x - _in_groups("amax", x.detach(), groups)
        return shifted - self.sum_in_groups(shifted.exp(), groups).log()


def _in_groups(reduction: str, x: Tensor, groups: Tensor) -> Tensor:
    """Reduce the rows of each group, and give the result to all of them."""
    _, places = torch.unique_consecutive(groups, return_inverse=True)
    places = places[:, None].expand_as(x)
    return torch.zeros_like(x).scatter_reduce(0, places, x, reduction, include_self=False).gather(0, places)
