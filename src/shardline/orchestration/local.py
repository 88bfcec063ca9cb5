"""Running a pipeline's steps one after another, in this process."""

from dataclasses import dataclass
from typing import Any

from shardline.spec.pipeline import Pipeline
from shardline.steps.execution import StepResult, execute
from shardline.steps.table import steps_of


@dataclass(frozen=True)
class Run:
    """The results of a run's steps, in order."""

    steps: dict[str, StepResult]

    @property
    def model(self) -> str | None:
        """The URI of the export artifact, if the run got that far."""
        return self.steps["export"].uri if "export" in self.steps else None

    @property
    def metrics(self) -> dict[str, float | None]:
        return self.steps["evaluate"].manifest.details["metrics"] if "evaluate" in self.steps else {}

    def as_json(self) -> dict[str, Any]:
        return {"steps": {name: result.as_json() for name, result in self.steps.items()}}


def run(pipeline: Pipeline, until: str | None = None) -> Run:
    results: dict[str, StepResult] = {}
    for step in steps_of(pipeline, until):
        results[step.name] = execute(step, pipeline, {name: results[name].uri for name in step.inputs})
    return Run(results)
