"""Running a pipeline's graph node by node, in this process."""

from dataclasses import dataclass
from typing import Any

from shardline.compute import forks
from shardline.orchestration.recording import Recorder
from shardline.report import summary
from shardline.spec.pipeline import Pipeline
from shardline.steps.graph import Graph, graph_of
from shardline.steps.result import StepResult
from shardline.store.details import EvaluateDetails, PublishDetails, ValidationMetrics
from shardline.store.file_names import REJECTED
from shardline.wording import counted, figure

_MOST_WARNINGS_SHOWN = 20
_STEPS_ABOUT_THE_MODEL = ("export", "evaluate", "publish")


@dataclass(frozen=True, repr=False)
class Run:
    """The results of a run's steps, in order."""

    steps: dict[str, StepResult]
    """Each step's result, by its name."""
    report: str | None = None
    """The URI of its HTML report."""

    @property
    def model(self) -> str | None:
        """The URI of the export artifact, if the run got that far."""
        result = self._last_result_of("export")
        return result.uri if result else None

    @property
    def metrics(self) -> dict[str, float | None]:
        """What evaluate measured, if the run got that far, and then the same on the validation split.

        Those have names like `validation_auc`, and are known after train, or for some families after export.
        """
        evaluated = self._last_result_of("evaluate")
        metrics = evaluated.manifest.details_as(EvaluateDetails).metrics if evaluated else {}
        for result in self.steps.values():
            measured = result.manifest.details_as(ValidationMetrics).validation_metrics
            metrics = metrics | {f"validation_{name}": value for name, value in measured.items()}
        return metrics

    @property
    def published(self) -> str | None:
        """The URI of the version that holds the model, if it was published."""
        result = self._last_result_of("publish")
        return result.manifest.details_as(PublishDetails).model if result else None

    @property
    def warnings(self) -> list[str]:
        """Signs that the result may be wrong, from all steps. Each starts with the name of its step."""
        warnings = []
        for name, result in self.steps.items():
            warnings += [f"{name}: {text}" for text in result.manifest.concerns]
        return warnings

    def as_json(self) -> dict[str, Any]:
        """What `--json` prints."""
        steps = {name: result.as_json() for name, result in self.steps.items()}
        return {"steps": steps, "report": self.report, "warnings": self.warnings}

    def __repr__(self) -> str:
        """Like `<Run churn: published version 3, auc 0.8412, 1 warning>`."""
        facts = [self._outcome()]
        evaluation = summary.last_evaluation(result.manifest for result in self.steps.values())
        if evaluation:
            facts.append(f"{evaluation.metric} {figure(evaluation.metrics[evaluation.metric])}")
        if self.warnings:
            facts.append(counted(len(self.warnings), "warning"))
        return f"<Run {self._last_result().manifest.pipeline}: {', '.join(facts)}>"

    def _repr_html_(self) -> str:
        """The summary, which a notebook shows."""
        from shardline.report.page import templates

        manifests = [result.manifest for result in self.steps.values()]
        return (
            templates()
            .get_template("summary.html")
            .render(
                run=self,
                pipeline=self._last_result().manifest.pipeline,
                outcome=self._outcome(),
                rows=summary.row_counts(manifests),
                evaluation=summary.last_evaluation(manifests),
                metric_columns=summary.metric_columns,
                metric_remarks=summary.metric_remarks,
                places=places_of(self),
                most_warnings=_MOST_WARNINGS_SHOWN,
            )
        )

    def _outcome(self) -> str:
        published = self._last_result_of("publish")
        if published:
            return f"published {published.manifest.summary}"
        return f"ran to {self._last_result().manifest.step}"

    def _last_result(self) -> StepResult:
        return list(self.steps.values())[-1]

    def _last_result_of(self, step: str) -> StepResult | None:
        results = [result for result in self.steps.values() if result.manifest.step == step]
        return results[-1] if results else None


def places_of(run: Run) -> list[tuple[str, str]]:
    """Where a run's results are, each with its title in a summary."""
    places = []
    results = list(run.steps.values())
    for result in results:
        if result.manifest.dropped.get("rejected"):
            places.append(("Rejected", f"{result.uri}/{REJECTED}"))
    model = run.published or run.model
    if model:
        places.append(("Model", model))
    if not model or results[-1].manifest.step not in _STEPS_ABOUT_THE_MODEL:
        places.append(("Output", results[-1].uri))
    if run.report:
        places.append(("Report", run.report))
    return places


def run(pipeline: Pipeline, until: str | None = None) -> Run:
    return run_graph(graph_of(pipeline, until), pipeline)


def run_graph(graph: Graph, pipeline: Pipeline) -> Run:
    """Run the nodes in order. A gate that says no raises, and so stops all that it guards."""
    results: dict[str, StepResult] = {}
    pipeline = pipeline.running_here(step.name for step in graph.steps)
    recorder = Recorder(pipeline, run=None)
    with recorder.reporting(), forks.sharing_imports():
        for node in graph:
            inputs = {port: results[producer].uri for port, producer in node.inputs.items()}
            results[node.name] = recorder.execute(node.step, inputs, node.name)
    return Run(results, recorder.report)
