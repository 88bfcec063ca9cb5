"""The reference of the Python API, from its docstrings. It shows the names that tests/compatibility pins."""

import inspect
import re
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

from markup import one_line

from shardline.orchestration.kubeflow.interface import GATE_SUMMARY
from shardline.spec.descriptions import attribute_docstrings

HEAD = """# Python API

The [guide to notebooks](../guides/notebooks.md) has examples. [Plug-ins](plugins.md) have names of their own. Any other
name in the package is internal.

A `pipeline` is the path of a pipeline file, a dict with the same keys, or the result of `load`. A `model` is a `Run`,
an export artifact, a published version, or the folder of all versions. A `source` is a path, a URI or a data frame."""

MODULES = ["", ".shards", ".training", ".orchestration.airflow", ".orchestration.kubeflow"]
RESULTS = [
    "orchestration.local.Run",
    "steps.result.StepResult",
    "steps.delivery.Delivered",
    "monitoring.findings.Findings",
    "export.loading.Trained",
    "history.PastRun",
    "store.runs.Entry",
    "store.repository.Version",
    "store.cleaning.Garbage",
]
SURFACE = Path(__file__).parents[2] / "tests/compatibility/surface.txt"


def call(name: str, function: Any) -> str:
    """The signature without its annotations, most of which are long unions of internal names."""
    signature = inspect.signature(function)
    parameters = [parameter for parameter in signature.parameters.values() if parameter.name != "self"]
    bare = [parameter.replace(annotation=parameter.empty) for parameter in parameters]
    return f"`{name}{inspect.Signature(bare)}`"


def description(value: Any) -> str:
    """The docstring, with each `:param name:` as an item of a list."""
    return re.sub(r"^:param (\w+):", r"- `\1`:", inspect.getdoc(value) or "", flags=re.MULTILINE)


def members(cls: type, pinned_as: str) -> Iterator[str]:
    pinned = SURFACE.read_text().splitlines()
    attributes = {}
    for owner in reversed(cls.__mro__):
        if owner.__module__.startswith("shardline"):
            attributes |= attribute_docstrings(owner)
    for name in dict.fromkeys([*attributes, *vars(cls)]):
        if f"python {pinned_as}.{name}" not in pinned:
            continue
        member = vars(cls).get(name)
        spelling = call(name, member) if inspect.isfunction(member) else f"`{name}`"
        is_code = inspect.isfunction(member) or isinstance(member, property)
        text = inspect.getdoc(member) if is_code else attributes.get(name)
        if not text:
            raise ValueError(f"{pinned_as}.{name} is public, and has no docstring")
        yield f"| {spelling} | {one_line(text)} |"


def class_section(cls: type, pinned_as: str) -> Iterator[str]:
    yield f"\n{description(cls)}"
    rows = list(members(cls, pinned_as))
    if rows:
        yield "\n| member | meaning |\n| --- | --- |"
        yield from rows


def operator_section(operator: type) -> Iterator[str]:
    yield f"\n{description(operator)}"
    if operator.__name__ == "StepOperator":
        (base,) = operator.__bases__
        yield f"\n### `{base.__name__}`\n\n{description(base)}"


def module_section(module: Any) -> Iterator[str]:
    yield f"\n## `{module.__name__}`"
    functions_first = sorted(module.__all__, key=lambda name: inspect.isclass(getattr(module, name)))
    for name in functions_first:
        if name == "__version__":
            continue
        value = getattr(module, name)
        yield f"\n### `{name}`"
        if inspect.isfunction(value):
            yield f"\n{call(name, value)}\n\n{description(value)}"
        elif name == "gate":
            yield f"\n`gate(verdict)`\n\n{GATE_SUMMARY}"
        elif name.endswith("Operator"):
            yield from operator_section(value)
        else:
            yield from class_section(value, f"{module.__name__}.{name}")


def page() -> str:
    lines = [HEAD]
    for suffix in MODULES:
        lines += module_section(import_module(f"shardline{suffix}"))
    lines.append("\n## What the functions return")
    for path in RESULTS:
        module, _, name = path.rpartition(".")
        lines.append(f"\n### `{name}`")
        lines += class_section(getattr(import_module(f"shardline.{module}"), name), name)
    return "\n".join([*lines, ""])
