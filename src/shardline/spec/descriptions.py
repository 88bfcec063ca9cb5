"""The descriptions of a section's keys, which are the docstrings below its fields.

pydantic's `use_attribute_docstrings` reads them as each class is defined, which takes a quarter of the time to start a
command. Only the reference and the JSON Schema need them, so they are read when those ask.
"""

import ast
import copy
import inspect
import textwrap
from functools import cache
from itertools import pairwise

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from pydantic.json_schema import JsonSchemaValue


def described_fields(section: type[BaseModel]) -> dict[str, FieldInfo]:
    """The section's `model_fields`, each with its docstring as its description unless it has one."""
    docstrings: dict[str, str | None] = {}
    for owner in reversed(section.__mro__):
        if issubclass(owner, BaseModel) and owner is not BaseModel:
            docstrings |= attribute_docstrings(owner)
    fields = {}
    for name, field in section.model_fields.items():
        fields[name] = copy.copy(field)
        fields[name].description = field.description or docstrings.get(name)
    return fields


def describe(section: type[BaseModel], schema: JsonSchemaValue) -> None:
    """Add the descriptions to the section's JSON Schema."""
    for name, field in described_fields(section).items():
        key_schema = schema.get("properties", {}).get(field.alias or name)
        if field.description and key_schema is not None:
            key_schema["description"] = field.description


@cache
def attribute_docstrings(owner: type) -> dict[str, str | None]:
    """For each attribute that the class itself declares, the text that follows it."""
    try:
        (definition,) = ast.parse(textwrap.dedent(inspect.getsource(owner))).body
    except (OSError, TypeError, SyntaxError):  # A class that was typed at a prompt has no source.
        return {}
    assert isinstance(definition, ast.ClassDef)
    docstrings: dict[str, str | None] = {}
    for statement, following in pairwise([*definition.body, None]):
        if isinstance(statement, ast.AnnAssign) and isinstance(statement.target, ast.Name):
            docstrings[statement.target.id] = _text_of(following)
    return docstrings


def _text_of(statement: ast.stmt | None) -> str | None:
    match statement:
        case ast.Expr(ast.Constant(str() as text)):
            return inspect.cleandoc(text)
    return None
