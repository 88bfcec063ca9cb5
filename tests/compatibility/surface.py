"""Everything that a user's program may name, one line each. Run this file to add what is new to surface.txt."""

import dataclasses
import inspect
from importlib import import_module
from pathlib import Path

import typer
from pydantic import BaseModel
from ruamel.yaml import YAML

from shardline.cli.main import app
from shardline.spec.ops import INSTALLED_OPS
from shardline.spec.pipeline import Pipeline

PINNED = Path(__file__).with_name("surface.txt")
MODULES = ["", ".shards", ".training", ".orchestration.airflow", ".orchestration.kubeflow"]
RETURNED = [
    "orchestration.local.Run",
    "steps.result.StepResult",
    "steps.delivery.Delivered",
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
    yield from (f"python {name}.{field}" for field in {*fields, *declared} if not field.startswith("_"))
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
    for file in sorted(Path(__file__).parents[2].glob("components/*/component.yaml")):
        (component,) = next(YAML(typ="safe").load_all(file))["components"].values()
        for side in ("input", "output"):
            for ports in component.get(f"{side}Definitions", {}).values():
                for name, port in ports.items():
                    kind = port.get("parameterType") or port["artifactType"]["schemaTitle"]
                    required = side == "input" and not port.get("isOptional")
                    yield f"component {file.parent.name} {side} {name}: {kind}" + " (required)" * required


def lines():
    return {
        line.replace("key .", "key ") for part in (python, commands, pipeline_file, components) for line in part()
    } - {"key "}


if __name__ == "__main__":
    kept = set(PINNED.read_text().splitlines()) if PINNED.exists() else set()
    PINNED.write_text("\n".join(sorted(kept | lines())) + "\n")
