"""The reference of the pipeline file and of the ops, and the JSON Schema, from the models that check a file."""

import inspect
import json
import types
import typing
from collections.abc import Iterator, Mapping

from markup import one_line
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from shardline.plugins.ops import Op
from shardline.spec.descriptions import described_fields
from shardline.spec.extensible import Extensible
from shardline.spec.installed import OneOf
from shardline.spec.ops import INSTALLED_OPS
from shardline.spec.pipeline import Pipeline

HEAD = """# The pipeline file

Every key of a pipeline file. Only `name`, `source.uri` and `label` are required. Paths are relative to the file.
The file is YAML 1.2, so `yes` and `NO` are text.

[pipeline.schema.json](../pipeline.schema.json) describes the file for editors. `shardline schema` prints the same,
with the keys of your [plug-ins](../contributing/plugins.md)."""

OPS_HEAD = """# Ops

A [feature](../guides/features.md) is a list of ops. Write an op as `name`, as `{name: {key: value}}`, or as
`{name: value}` for the key in bold."""

TABLE_HEAD = "| key | default | meaning |\n| --- | --- | --- |"


def members(annotation: object) -> Iterator[object]:
    """The annotation, and all that it is made of."""
    yield annotation
    if typing.get_origin(annotation) is not typing.Literal:
        for argument in typing.get_args(annotation):
            yield from members(argument)


def section_of(field: FieldInfo) -> type[BaseModel] | None:
    """The section that a key holds, if it holds one."""
    for member in members(field.annotation):
        is_class = inspect.isclass(member) and type(member) is not types.GenericAlias
        if is_class and issubclass(member, BaseModel) and member.model_fields:
            return member
    return None


def default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    if section_of(field):
        return ""
    value = field.get_default(call_default_factory=True)
    return "" if value in (None, (), {}, []) else f"`{json.dumps(value)}`"


def meaning(field: FieldInfo) -> str:
    choices = []
    for member in [*members(field.annotation), *field.metadata]:
        if typing.get_origin(member) is typing.Literal:
            choices += typing.get_args(member)
        elif isinstance(member, OneOf):
            choices += member.names()
    text = one_line(field.description)
    if len(choices) > 1:
        text += " Values: " + ", ".join(f"`{choice}`" for choice in choices) + "."
    return text


def keys_of_kinds(section: type[Extensible]) -> Iterator[tuple[str, dict[str, FieldInfo]]]:
    """The keys that plug-ins add, each once, under the description of the class that declares it."""
    listed = set()
    for part in section.all_parts():
        for owner in reversed(part.__mro__):
            fields = described_fields(owner) if issubclass(owner, BaseModel) else {}
            new_fields = {name: field for name, field in fields.items() if name not in listed}
            listed.update(new_fields)
            if new_fields:
                yield one_line(owner.__doc__), new_fields


def rows(fields: Mapping[str, FieldInfo], path: str, paths: dict[type, str]) -> Iterator[str]:
    """A table of keys. A section that they are the first to hold is added to `paths`."""
    yield TABLE_HEAD
    for name, field in fields.items():
        text = meaning(field)
        section = section_of(field)
        if section:
            target = paths.setdefault(section, f"{path}.{name}".lstrip("."))
            text = f"{text} See [`{target}`](#{target.replace('.', '')}).".strip()
        yield f"| `{name}` | {default(field)} | {text} |"


def tables(model: type[BaseModel], path: str, paths: dict[type, str]) -> Iterator[str]:
    """A section, and then those below it. `paths` holds where each section is described."""
    described = set(paths)
    if path:
        yield f"\n## `{path}`\n\n{one_line(inspect.getdoc(model))}\n"
    else:
        yield "\n## Top level\n"
    yield from rows(described_fields(model), path, paths)
    if issubclass(model, Extensible):
        for description, fields in keys_of_kinds(model):
            yield f"\n{description}\n"
            yield from rows(fields, path, paths)

    below = [section for section in paths if section not in described]
    for section in below:
        yield from tables(section, paths[section], paths)


def op_section(name: str, op: type[Op]) -> Iterator[str]:
    yield f"\n## `{name}`\n\n{one_line(op.__doc__)}"
    fields = described_fields(op)
    if fields:
        yield f"\n{TABLE_HEAD}"
    for key, field in fields.items():
        shown = f"**`{key}`**" if key == op.short else f"`{key}`"
        yield f"| {shown} | {default(field)} | {meaning(field)} |"


def keys_page() -> str:
    return "\n".join([HEAD, *tables(Pipeline, "", {}), ""])


def ops_page() -> str:
    lines = [OPS_HEAD]
    for name, op in INSTALLED_OPS.items():
        lines += op_section(name, op)
    return "\n".join([*lines, ""])


def json_schema() -> str:
    return json.dumps(Pipeline.model_json_schema(), indent=1) + "\n"
