"""The files under components/. Run this module with that folder to write them."""

import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from kfp import compiler

from shardline.orchestration.kubeflow import components
from shardline.orchestration.kubeflow.components import REQUIRED, Port
from shardline.steps.table import STEPS

_NOTE = "<!-- Written by `make components` from the table of steps. -->"
_GUIDE = """The task needs the store's credentials.
[One step in your own pipeline](../../docs/kubeflow.md#one-step-in-your-own-pipeline) shows how to give them, what
`pipeline` must hold, and how to read the outputs."""


def contents() -> Iterator[tuple[str, str]]:
    """Each file's path and text."""
    rows = []
    for step in STEPS.values():
        built, inputs = components.step_component(step), components.inputs_of(step)
        arguments = ['pipeline="s3://bucket/pipeline.yaml"', "run_id=dsl.PIPELINE_JOB_ID_PLACEHOLDER"]
        arguments += ['root="s3://bucket/shardline"']
        arguments += [f'{name}={name}.outputs["{STEPS[name].output}"]' for name in step.inputs]
        yield from _folder(step.name, step.summary, built, inputs, components.outputs_of(step), arguments)
        rows.append(f"| [{step.name}]({step.name}/README.md) | {step.summary} |")
    arguments = ['verdict=evaluate.outputs["verdict"]']
    yield from _folder("gate", components.GATE_SUMMARY, components.gate, components.GATE_INPUTS, [], arguments)
    rows.append(f"| [gate](gate/README.md) | {components.GATE_SUMMARY} |")
    intro = "KFP v2 container components. [docs/kubeflow.md](../docs/kubeflow.md) shows how to combine them."
    yield "README.md", _lines(_NOTE, "# Components", "", intro, "", "| component | does |", "| --- | --- |", *rows)


def _folder(
    name: str, summary: str, built: Any, inputs: Sequence[Port], outputs: Sequence[Port], arguments: Sequence[str]
) -> Iterator[tuple[str, str]]:
    with tempfile.TemporaryDirectory() as scratch:
        compiler.Compiler().compile(built, f"{scratch}/component.yaml")
        yield f"{name}/component.yaml", Path(scratch, "component.yaml").read_text()
    lines = [_NOTE, f"# {name}", "", summary, "", "```python", "from kfp import components, dsl", ""]
    lines += [f'{name}_op = components.load_component_from_file("components/{name}/component.yaml")', ""]
    lines += ["# Within a pipeline:", f"{name} = {name}_op(", *(f"    {each}," for each in arguments), ")"]
    image = built.component_spec.implementation.container.image
    lines += [f'{name}.set_container_image("{image.replace("localhost", "registry.example.com")}")', "```", ""]
    if name in STEPS:
        lines += [_GUIDE, ""]
    lines += ["| input | type | default | |", "| --- | --- | --- | --- |"]
    for port in inputs:
        default = "required" if port.default is REQUIRED else f"`{port.default!r}`"
        lines.append(f"| `{port.name}` | {port.type.__name__} | {default} | {port.description} |")
    if outputs:
        lines += ["", "| output | type | |", "| --- | --- | --- |"]
        lines += [f"| `{port.name}` | {port.type.__name__} | {port.description} |" for port in outputs]
    yield f"{name}/README.md", _lines(*lines)


def _lines(*lines: str) -> str:
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    for path, text in contents():
        target = Path(sys.argv[1], path)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(text)
