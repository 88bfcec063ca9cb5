"""The `train` section."""

from typing import Annotated, Literal

from pydantic import Field

from shardline.spec.base import Section

Count = Annotated[int, Field(ge=1)]


class TrainSettings(Section):
    """The model, and how it is trained."""

    model: Literal["mlp"] = "mlp"
    """`mlp` is a multilayer perceptron with an embedding for each category."""
    hidden: tuple[Count, ...] = (256, 128)
    """The widths of the hidden layers."""
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.1
    """The share of each hidden layer that is dropped in training."""
    learning_rate: Annotated[float, Field(gt=0)] = 0.002
    """Adam's step size at the start. It halves after every second epoch in a row that brings no gain."""
    batch_size: Count | None = None
    """Rows per step, over all workers. By default from 32 to 1024, growing with the data."""
    epochs: Count = 100
    """The most passes over the train split."""
    patience: Count = 5
    """Stop after this many epochs with no gain on the validation split. The best epoch's weights are kept."""
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    """Seeds the weights, dropout and the order of rows."""
    workers: Count = 1
    """How many processes train together."""

    @property
    def module(self) -> str | None:
        """The user's Python file, if `model` is `module:function`."""
        module, found, _ = self.model.rpartition(":")
        return f"{module.removesuffix('.py')}.py" if found else None
