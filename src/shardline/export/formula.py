"""A whole model, from a raw row to the task's outputs, with one expression for each number."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shardline.export.base import serves_float32
from shardline.features.plan import Plan
from shardline.models.offers import ScalarFormula
from shardline.tasks.backends.scalars import ScalarOps
from shardline.tasks.base import Output, task_of
from shardline.tensors import expr, scalars
from shardline.tensors.expr import Expr
from shardline.tensors.inputs import Input


@dataclass(frozen=True)
class Formula:
    """It is made of the primitives of `tensors.scalars`, and of two more.

    `sum_of_trees` takes the columns of a matrix, and gives the total of one `output` of a `forest`.
    `take` gives the one of its `texts` that is at a place.
    """

    inputs: Sequence[Input]
    outputs: dict[Output, list[Expr]]

    @classmethod
    def of(cls, predictor: ScalarFormula, plan: Plan) -> "Formula":
        features = lowered(list(plan.serving.outputs.values()), plan.inputs)
        scores = np.array([predictor.scalar_scores(features)])

        task = task_of(plan.label)
        ops = ScalarOps()
        if serves_float32(task):
            scores = ops.cast(scores, "float32")
        served = task.serve(ops, scores)
        return cls(plan.inputs, {output: list(served[output.name].flat) for output in task.written_outputs})

    @cached_property
    def feeds(self) -> dict[str, Input]:
        """By the name of each feed, the input that it is a cell of."""
        return {name: raw for raw in self.inputs for name in cell_names(raw.name, raw.shape)}

    @property
    def results(self) -> list[Expr]:
        """The cells of all outputs."""
        return [cell for cells in self.outputs.values() for cell in cells]

    def calls_of(self, primitive: str) -> list[Expr]:
        return [step for step in expr.ordered(self.results) if step.primitive == primitive]


def lowered(tensors: Sequence[Expr], inputs: Sequence[Input]) -> list[list[Expr]]:
    """The cells of each of some expressions of these inputs."""
    feeds = {}
    for raw in inputs:
        cells = [expr.feed(name) for name in cell_names(raw.name, raw.shape)]
        feeds[raw.name] = np.array(cells).reshape(1, *raw.shape)
    return [list(tensor.flat) for tensor in scalars.lower(tensors, feeds)]


def cell_names(name: str, shape: tuple[int, ...]) -> list[str]:
    """The name itself for a single value, and `name[0]`, `name[1]`, ... for a list or a tensor, in row-major order."""
    if not shape:
        return [name]
    return [f"{name}[{place}]" for place in range(np.prod(shape))]
