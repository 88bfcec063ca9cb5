"""What a learner is: a way to fit a model on one fold, and to average the models of all folds."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from threading import Event
from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    from shardline.models.ensemble.rows import Fold
    from shardline.models.gbdt.links import Link
    from shardline.models.search.objective import Params
    from shardline.tasks.label import Label
    from shardline.tensors.backends.arrow import Array
    from shardline.tensors.backends.onnx import Builder, Name


@dataclass(frozen=True)
class Limits:
    """On fitting one fold's model."""

    seconds: float
    threads: int
    latency: float
    """The estimated seconds that the model may take for a row."""
    seed: int
    cancelled: Event
    """Once it is set, the model is no longer wanted."""

    def share(self, share: float) -> Limits:
        """Those on a part of the model."""
        return replace(self, seconds=share * self.seconds, latency=share * self.latency)


@dataclass(frozen=True)
class Cost:
    """What serving a model takes."""

    parameters: int
    """Its leaves or weights."""
    size: int
    """An estimate of its bytes in ONNX."""
    latency: float
    """An estimate of the seconds that it takes for a row."""

    @classmethod
    def total(cls, costs: Sequence[Cost]) -> Cost:
        return cls(
            parameters=sum(cost.parameters for cost in costs),
            size=sum(cost.size for cost in costs),
            latency=sum(cost.latency for cost in costs),
        )


@dataclass(frozen=True)
class FoldModel:
    parts: list[bytes]
    """Its files. The models of all folds have as many."""
    held_out_scores: Array
    cost: Cost
    rows: int
    """How many it has learnt from."""


class Bag(ABC):
    """The models of all folds, whose totals are averaged. They take a float32 matrix of the member's columns."""

    name: ClassVar[str]
    link: Link

    @classmethod
    @abstractmethod
    def fit_fold(cls, fold: Fold, params: Params, limits: Limits) -> FoldModel: ...

    @abstractmethod
    def __init__(self, parts: Sequence[bytes], label: Label) -> None:
        """From the `FoldModel.parts` of each fold in turn."""

    @abstractmethod
    def total(self, values: Array) -> Array:
        """What `link` turns into scores, once the logits of any texts are added."""

    @abstractmethod
    def total_in_onnx(self, builder: Builder, values: Name) -> Name:
        """As float32."""

    @abstractmethod
    def total_in_tensorflow(self, values: Any) -> Any:
        """As float64."""
