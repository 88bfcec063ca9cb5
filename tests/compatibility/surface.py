"""Everything that a user's program may name, one line each. Run this file to add what is new to surface.txt."""

import dataclasses
import functools
import inspect
import re
from importlib import import_module
from pathlib import Path

import typer
from pydantic import BaseModel
from ruamel.yaml import YAML

from shardline.cli.commands import app
from shardline.plugins.ops import expr
from shardline.spec.ops import INSTALLED_OPS
from shardline.spec.pipeline import Pipeline

REPOSITORY = Path(__file__).parents[2]
PINNED = Path(__file__).with_name("surface.txt")
MODULES = ["", ".shards", ".training", ".orchestration.airflow", ".orchestration.kubeflow"]
KINDS = ["databases", "exports", "formats", "models", "ops"]
FOR_PLUGINS = [
    ".plugins",
    ".plugins.tasks",
    *(f".{package}.{kind}" for package in ("plugins", "testing") for kind in KINDS),
]
EXAMPLES = ["examples/plugin/**/*.py", "tests/databases/outside/*.py", "tests/tasks/outside_tasks.py"]
RETURNED = [
    "orchestration.local.Run",
    "steps.result.StepResult",
    "steps.delivery.Delivered",
    "monitoring.findings.Findings",
    "history.PastRun",
    "store.runs.Entry",
    "store.repository.Version",
    "store.cleaning.Garbage",
    "export.loading.Trained",
    "features.schema.Schema",
    "features.schema.Field",
    "features.schema.Label",
]
INTERNAL = {"Version.open", "Version.stored", "Shards.blocks", "Label.field", "Schema.inputs", "Schema.fields"}
INTERNAL |= {"Version.models_named"}
INTERNAL |= {f"Findings.{name}" for name in ("checks", "concerns", "created", "details", "format_version", "name")}
INTERNAL |= {f"Findings.{name}" for name in ("source", "summary", "title", "verdict")} | {"Details.stored"}
INTERNAL |= {f"ModelSpec.{name}" for name in ("of", "named", "in_order")}


def of_callable(name, function):
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.name != "self":
            default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
            where = f" at {place}" if parameter.kind is parameter.POSITIONAL_OR_KEYWORD else ""
            yield f"python {name}({parameter.name}{default}){where}"


def of_value(name, value, built_by_users=True):
    yield f"python {name}"
    if inspect.isfunction(value):
        yield from of_callable(name, value)
    if not inspect.isclass(value):
        return
    fields = value.model_fields if issubclass(value, BaseModel) else ()
    fields = [field.name for field in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else fields
    fields = () if name.endswith("Operator") else fields  # Those are Airflow's.
    declared = () if name.endswith("Operator") else inspect.get_annotations(value)
    for field in {*fields, *declared}:
        if not field.startswith("_") and f"{value.__name__}.{field}" not in INTERNAL:
            yield f"python {name}.{field}"
    for owner in (owner for owner in value.__mro__ if owner.__module__.startswith("shardline")):
        for member, inner in vars(owner).items():
            if member == "__init__" and built_by_users and not fields:
                yield from of_callable(name, inner)
            elif (
                not member.startswith(("_", "model_config"))
                and not name.endswith("Operator")
                and f"{owner.__name__}.{member}" not in INTERNAL
            ):
                yield from of_value(f"{name}.{member}", getattr(inner, "__func__", inner))


@functools.cache
def described_words():
    """The names in the manual's code spans about plug-ins, and the attributes that the examples use or define."""
    pages = [REPOSITORY / "docs" / folder / "plugins.md" for folder in ("contributing", "reference")]
    manual = "".join(page.read_text() for page in pages)
    words = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", manual))))
    for pattern in EXAMPLES:
        for file in REPOSITORY.glob(pattern):
            words.update(re.findall(r"(?:\.|def |^    (?=\w+ = ))(\w+)", file.read_text(), re.MULTILINE))
    return words


def of_plugin_class(name, value):
    """Only the members that are described, or that a subclass must define, are public."""
    abstract = getattr(value, "__abstractmethods__", ())
    owners = [owner for owner in value.__mro__ if owner.__module__.startswith("shardline")]
    for member in {member for owner in owners for member in (*vars(owner), *inspect.get_annotations(owner))}:
        if member.startswith("_") or not (member in described_words() or member in abstract):
            continue
        inner = getattr(value, member, None)
        if inspect.isfunction(inner) or inspect.ismethod(inner):
            parameters = [parameter for parameter in inspect.signature(inner).parameters if parameter != "self"]
            yield f"python {name}.{member}({', '.join(parameters)})"
        else:
            yield f"python {name}.{member}"


def for_plugins():
    for module in (import_module(f"shardline{suffix}") for suffix in FOR_PLUGINS):
        for name in module.__all__:
            value = getattr(module, name)
            yield f"python {module.__name__}.{name}"
            if inspect.isclass(value):
                yield from of_plugin_class(f"{module.__name__}.{name}", value)
    for name, function in inspect.getmembers(expr, inspect.isfunction):
        if name in described_words():
            yield f"python expr.{name}({', '.join(inspect.signature(function).parameters)})"


def python():
    for module in (import_module(f"shardline{suffix}") for suffix in MODULES):
        for name in module.__all__:
            yield from of_value(f"{module.__name__}.{name}", getattr(module, name))
    for module, _, name in (path.rpartition(".") for path in RETURNED):
        yield from of_value(name, getattr(import_module(f"shardline.{module}"), name), built_by_users=False)


def commands():
    for name, command in typer.main.get_command(app).commands.items():
        for place, parameter in enumerate(command.params):
            for flag in parameter.opts:
                yield f"command {name} {flag}" + ("" if flag.startswith("-") else f" at {place}")


def keys(schema, path, definitions, within=()):
    if reference := schema.get("$ref"):
        if reference not in within:
            yield from keys(definitions[reference.rpartition("/")[2]], path, definitions, (*within, reference))
        return
    yield from (f"key {path}: {value}" for value in schema.get("enum", ()))
    for name, inner in schema.get("properties", {}).items():
        yield f"key {path}.{name}" + (f" = {inner['default']}" if inner.get("default") is not None else "")
        yield from keys(inner, f"{path}.{name}", definitions, within)
    for inner in [*schema.get("anyOf", ()), schema.get("items"), schema.get("additionalProperties")]:
        if isinstance(inner, dict) and path not in (".features.columns", ".features.add"):
            yield from keys(inner, path, definitions, within)


def pipeline_file():
    for path, model in {"": Pipeline, **{f"op {name}": op for name, op in INSTALLED_OPS.items()}}.items():
        schema = model.model_json_schema()
        yield f"key {path}"
        yield from (line for line in keys(schema, path, schema.get("$defs", {})) if ".resources.tag" not in line)


def components():
    for file in sorted(REPOSITORY.glob("components/*/component.yaml")):
        (component,) = next(YAML(typ="safe").load_all(file))["components"].values()
        for side in ("input", "output"):
            for ports in component.get(f"{side}Definitions", {}).values():
                for name, port in ports.items():
                    kind = port.get("parameterType") or port["artifactType"]["schemaTitle"]
                    required = side == "input" and not port.get("isOptional")
                    yield f"component {file.parent.name} {side} {name}: {kind}" + " (required)" * required


def lines():
    return {
        line.replace("key .", "key ")
        for part in (python, for_plugins, commands, pipeline_file, components)
        for line in part()
    } - {"key "}


if __name__ == "__main__":
    kept = set(PINNED.read_text().splitlines()) if PINNED.exists() else set()
    PINNED.write_text("\n".join(sorted(kept | lines())) + "\n")
