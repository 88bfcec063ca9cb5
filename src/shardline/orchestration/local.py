"""Running a pipeline's steps one after another, in this process."""

from dataclasses import dataclass
from typing import Any

from shardline.orchestration.recording import Recorder
from shardline.spec.pipeline import Pipeline
from shardline.steps.execution import StepResult
from shardline.steps.table import steps_of


@dataclass(frozen=True)
class Run:
    """The results of a run's steps, in order."""

    steps: dict[str, StepResult]
    report: str | None = None
    """The URI of its HTML report."""

    @property
    def model(self) -> str | None:
        """The URI of the export artifact, if the run got that far."""
        return self.steps["export"].uri if "export" in self.steps else None

    @property
    def metrics(self) -> dict[str, float | None]:
        return self.steps["evaluate"].manifest.details["metrics"] if "evaluate" in self.steps else {}

    @property
    def published(self) -> str | None:
        """The URI of the version that holds the model, if it was published."""
        return self.steps["publish"].manifest.details["model"] if "publish" in self.steps else None

    @property
    def warnings(self) -> list[str]:
        """Signs that the result may be wrong, from all steps. Each starts with the name of its step."""
        return [f"{name}: {text}" for name, result in self.steps.items() for text in result.manifest.concerns]

    def as_json(self) -> dict[str, Any]:
        steps = {name: result.as_json() for name, result in self.steps.items()}
        return {"steps": steps, "report": self.report, "warnings": self.warnings}


def run(pipeline: Pipeline, until: str | None = None) -> Run:
    results: dict[str, StepResult] = {}
    steps, recorder = steps_of(pipeline, until), Recorder(pipeline, None)
    with recorder.reporting():
        for step in steps:
            results[step.name] = recorder.execute(step, {name: results[name].uri for name in step.inputs})
    return Run(results, recorder.report)
