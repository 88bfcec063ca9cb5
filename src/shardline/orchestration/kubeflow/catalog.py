"""The files under components/. Run this module with that folder to write them."""

import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kfp import compiler

from shardline.orchestration.kubeflow import components, interface
from shardline.orchestration.kubeflow.interface import REQUIRED, Slot
from shardline.steps.table import STEPS, Step

_NOTE = "<!-- Written by `make components` from the table of steps. -->"
_INTRODUCTION = """Each step is a KFP v2 container component.
[Use one step in your own pipeline](../docs/guides/kubeflow-components.md) shows how to combine them."""
_GUIDE = """The task needs the store's credentials.
[Use one step in your own pipeline](../../docs/guides/kubeflow-components.md) shows how to give them, what `pipeline`
must hold, and how to read the outputs."""
_MONITOR_GUIDE = """The task needs the store's credentials.
[Retrain on drift](../../docs/guides/retraining.md) shows how to act on what it finds."""


@dataclass(frozen=True)
class _Entry:
    """One component, with all that its folder says of it."""

    name: str
    summary: str
    component: Any
    inputs: Sequence[Slot]
    example_arguments: Sequence[str]
    outputs: Sequence[Slot] = ()
    guide: str | None = None


def contents() -> dict[str, str]:
    """Each file's text, by its path."""
    entries = [_step_entry(step) for step in STEPS.values()]
    entries.append(_gate_entry())

    texts = {}
    index = [_NOTE, "# Kubeflow components", "", _INTRODUCTION, "", "| component | does |", "| --- | --- |"]
    for entry in entries:
        texts[f"{entry.name}/component.yaml"] = _compiled(entry.component)
        texts[f"{entry.name}/README.md"] = _as_text(_readme(entry))
        index.append(f"| [{entry.name}]({entry.name}/README.md) | {entry.summary} |")
    texts["README.md"] = _as_text(index)
    return texts


def _step_entry(step: Step) -> _Entry:
    arguments = [
        'pipeline="s3://bucket/pipeline.yaml"',
        "run_id=dsl.PIPELINE_JOB_ID_PLACEHOLDER",
        'root="s3://bucket/shardline"',
    ]
    arguments += [f'{port.name}={port.name}.outputs["{port.kind}"]' for port in step.ports]
    if step.runs_alone:
        arguments[0] = 'model_uri="s3://bucket/models/churn"'
        arguments.insert(1, 'source="s3://bucket/new-customers/"')
    return _Entry(
        name=step.name,
        summary=step.summary,
        component=components.component(step.name),
        inputs=interface.inputs_of(step),
        example_arguments=arguments,
        outputs=interface.outputs_of(step),
        guide=_MONITOR_GUIDE if step.runs_alone else _GUIDE,
    )


def _gate_entry() -> _Entry:
    return _Entry(
        name="gate",
        summary=interface.GATE_SUMMARY,
        component=components.gate,
        inputs=interface.GATE_INPUTS,
        example_arguments=['verdict=evaluate.outputs["verdict"]'],
    )


def _compiled(component: Any) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "component.yaml")
        compiler.Compiler().compile(component, str(path))
        return path.read_text()


def _readme(entry: _Entry) -> list[str]:
    lines = [_NOTE, f"# {entry.name}", "", entry.summary, "", *_example(entry), ""]
    if entry.guide:
        lines += [entry.guide, ""]

    lines += ["| input | type | default | meaning |", "| --- | --- | --- | --- |"]
    for slot in entry.inputs:
        default = "required" if slot.default is REQUIRED else f"`{slot.default!r}`"
        lines.append(f"| `{slot.name}` | {slot.type.__name__} | {default} | {slot.description} |")
    if entry.outputs:
        lines += ["", "| output | type | meaning |", "| --- | --- | --- |"]
        lines += [f"| `{slot.name}` | {slot.type.__name__} | {slot.description} |" for slot in entry.outputs]
    return lines


def _example(entry: _Entry) -> list[str]:
    name = entry.name
    default_image = entry.component.component_spec.implementation.container.image
    image = default_image.replace("localhost", "registry.example.com")
    return [
        "```python",
        "from kfp import components, dsl",
        "",
        f'{name}_op = components.load_component_from_file("components/{name}/component.yaml")',
        "",
        "# Within a pipeline:",
        f"{name} = {name}_op(",
        *(f"    {argument}," for argument in entry.example_arguments),
        ")",
        f'{name}.set_container_image("{image}")',
        "```",
    ]


def _as_text(lines: Sequence[str]) -> str:
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    for relative_path, text in contents().items():
        target = Path(sys.argv[1], relative_path)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(text)
