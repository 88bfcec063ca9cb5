"""The inputs and outputs of the components, and the way to declare them to KFP."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from kfp import dsl

from shardline.orchestration.kubeflow.task import PASSED
from shardline.steps.table import Step

REQUIRED = inspect.Parameter.empty
_ARTIFACT_TYPES = {"dataset": dsl.Dataset, "model": dsl.Model, "metrics": dsl.Metrics}


@dataclass(frozen=True)
class Slot:
    """One input or output of a component or a pipeline: a parameter or an artifact."""

    name: str
    type: type
    description: str
    default: Any = REQUIRED

    @property
    def is_artifact(self) -> bool:
        return issubclass(self.type, dsl.Artifact)


GATE_SUMMARY = "Fail unless a step's verdict is that it passed."
GATE_INPUTS = [Slot("verdict", str, "The output of that name. Make the tasks that it guards run after this one.")]

_MONITOR_INPUTS = [
    Slot("model", dsl.Model, "In place of the file's `monitor.model`: the output of export.", None),
    Slot("model_uri", str, "In place of `model`: a repository's folder, or one of its versions.", ""),
    Slot("source", str, "In place of the file's `monitor.uri`.", ""),
    Slot("data", dsl.Dataset, "In place of `source`: another task's output.", None),
]
_MONITOR_OUTPUTS = [
    Slot("report", dsl.HTML, "The rows and the predictions, beside those of training."),
    Slot("drifted", bool, "For `dsl.If`. The task succeeds either way."),
    Slot("drifted_columns", str, "With commas between them, as a pipeline's `accept` takes them."),
    Slot("verdict", str, f"`{PASSED}`, or what has drifted. Give this to gate to fail the run on drift."),
]


def inputs_of(step: Step) -> list[Slot]:
    # Monitor needs no file if it is given the model and the rows.
    pipeline_default = "{}" if step.runs_alone else REQUIRED
    slots = [
        Slot("pipeline", str, "The pipeline file: its text, in YAML or JSON, or its URI.", pipeline_default),
        # KFP's cache key holds the inputs' values but never the data behind them, and a component cannot turn
        # the cache off. It resolves this placeholder in an argument and not in a default, so there is no default.
        Slot("run_id", str, "Pass `dsl.PIPELINE_JOB_ID_PLACEHOLDER`. It keeps KFP's cache from serving stale data."),
    ]
    for port in step.ports:
        alternative = ", or any folder of Parquet" if port.takes_any_parquet else ""
        producers = " or of ".join(port.producers)
        slots += [
            Slot(port.name, _ARTIFACT_TYPES[port.kind], f"The output of {producers}{alternative}.", None),
            Slot(f"{port.name}_uri", str, f"In place of `{port.name}`: its URI, from which KFP copies nothing.", ""),
        ]
    if step.source_section == "source":
        slots += [
            Slot("source", str, "In place of the file's `source.uri`.", ""),
            Slot("data", dsl.Dataset, "In place of `source`: another task's output.", None),
        ]
    if step.runs_alone:
        slots += _MONITOR_INPUTS
    return [
        *slots,
        Slot("root", str, "A folder in an object store for the step's files. Required unless the file has one.", ""),
        Slot("params", dict, "Values for the file's parameters.", {}),
        Slot("settings", dict, "Settings to replace, by dotted key.", {}),
    ]


def outputs_of(step: Step) -> list[Slot]:
    slots = []
    if step.output == "dataset":
        pointer = "A small JSON file, so that KFP copies no data. Its `shardline_uri`, also in the metadata, is `uri`."
        slots.append(Slot("dataset", dsl.Dataset, pointer))
    if step.output == "model":
        slots.append(Slot("model", dsl.Model, "A copy of the step's files."))
    slots += [
        Slot("uri", str, f"The artifact's folder in the root. {step.layout}".rstrip()),
        Slot("metrics", dsl.Metrics, "The step's metrics and row counts."),
    ]
    if step.runs_alone:
        return [*slots, *_MONITOR_OUTPUTS]
    slots.append(Slot("report", dsl.HTML, "The run's report, up to and including this step."))
    if step.is_gate:
        slots.append(Slot("verdict", str, f"`{PASSED}`, or why not. The task succeeds either way: give this to gate."))
    return slots


def declare(
    function: Callable[..., Any],
    summary: str,
    inputs: Sequence[Slot],
    outputs: Sequence[Slot] = (),
    returns: Any = inspect.Signature.empty,
) -> None:
    """Give a function the signature and the docstring from which KFP reads an interface."""
    parameters = []
    for slot in inputs:
        parameters.append(_parameter(slot, dsl.Input[slot.type] if slot.is_artifact else slot.type))
    for slot in outputs:
        parameters.append(_parameter(slot, dsl.Output[slot.type] if slot.is_artifact else dsl.OutputPath(slot.type)))
    function.__signature__ = inspect.Signature(parameters, return_annotation=returns)  # type: ignore[attr-defined]

    descriptions = [f"    {slot.name}: {slot.description}" for slot in [*inputs, *outputs]]
    function.__doc__ = "\n".join([summary, "", "Args:", *descriptions])


def _parameter(slot: Slot, annotation: Any) -> inspect.Parameter:
    return inspect.Parameter(slot.name, inspect.Parameter.KEYWORD_ONLY, default=slot.default, annotation=annotation)
