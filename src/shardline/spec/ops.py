"""How a pipeline file spells a chain of ops. Each op, with its keys, is a module of `shardline.ops` or a plug-in."""

from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator, GetCoreSchemaHandler, GetJsonSchemaHandler
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema, core_schema

from shardline.registry import Plugin, Registry
from shardline.spec.base import Section, as_list
from shardline.spec.descriptions import describe

_NUMERAL = r"^\s*[+-]?[0-9_.]+([eE][+-]?[0-9_]+)?\s*$"


class OpSettings(Section, Plugin):
    """What the pipeline file needs to know of an op. Every op subclasses it through `ops.base.Op`."""

    name: ClassVar[str]
    short: ClassVar[str | None] = None
    """The key that `{name: value}` sets."""
    reads_words: ClassVar[bool] = False
    """It takes a text apart, so a column whose values never repeat is still of use to it."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        if isinstance(value, dict | cls):
            return value
        if cls.short is None:
            raise ValueError(f"{cls.name} takes no value")
        return {cls.short: value}

    @classmethod
    def short_forms(cls, keys: dict[str, JsonSchemaValue]) -> list[JsonSchemaValue]:
        """The JSON Schema of each kind of value that `expand` takes in place of a mapping, given that of each key."""
        return [keys[cls.short]] if cls.short else []

    @property
    def operands(self) -> tuple[str, ...]:
        """The columns that the op reads, if it starts a feature under `add`."""
        return ()

    def written(self) -> str | dict[str, Any]:
        """The op as a plan stores it: its name, with the keys that differ from their defaults."""
        settings = self.model_dump(mode="json", exclude_defaults=True)
        return {self.name: settings} if settings else self.name

    def proposed(self) -> str | dict[str, Any]:
        """The op as `init` writes it for a person to read."""
        return self.written()


INSTALLED_OPS = Registry("shardline.ops", "op", OpSettings)


def split_op(written: Any) -> tuple[str, Any]:
    """The name and the settings of an op as a file spells it."""
    if isinstance(written, str):
        return written, {}
    if not isinstance(written, dict) or len(written) != 1:
        raise ValueError("an op is a name, like `zscore`, or one name with its settings, like `{impute: 0}`")
    return next(iter(written.items()))


def parse_op(written: Any) -> OpSettings:
    if isinstance(written, OpSettings):
        return written
    name, settings = split_op(written)
    return INSTALLED_OPS.named(name).model_validate(settings)


class AsWritten:
    """Annotates a field that holds any installed op, spelled as in a pipeline file."""

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        serialization = core_schema.plain_serializer_function_ser_schema(OpSettings.written)
        # With a `ref`, the JSON Schema has one definition to which all chains refer.
        anything = core_schema.any_schema()
        return core_schema.no_info_after_validator_function(parse_op, anything, ref="Op", serialization=serialization)

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: CoreSchema, handler: GetJsonSchemaHandler) -> JsonSchemaValue:
        names = []
        settings = {}
        for name, op in INSTALLED_OPS.items():
            settings[name] = _settings_schema(op, handler)
            if not any(field.is_required() for field in op.model_fields.values()):
                names.append({"const": name, "description": settings[name]["description"]})
        name_with_settings = {
            "type": "object",
            "properties": settings,
            "additionalProperties": False,
            "minProperties": 1,
            "maxProperties": 1,
        }
        reference = handler(schema)
        handler.resolve_ref_schema(reference)["anyOf"] = [*names, name_with_settings]
        return reference


def _settings_schema(op: type[OpSettings], handler: GetJsonSchemaHandler) -> JsonSchemaValue:
    """The JSON Schema of all that may follow an op's name: a mapping, a short form, or nothing."""
    op.model_rebuild()
    model = handler.resolve_ref_schema(handler(op.__pydantic_core_schema__))
    describe(op, model)
    keys = {key: _with_coercions(schema) for key, schema in model["properties"].items()}
    mapping = {"type": "object", "properties": keys, "additionalProperties": False}
    forms = [mapping, *op.short_forms(keys)]
    if "required" in model:
        mapping["required"] = model["required"]
    else:
        forms.append({"type": "null"})
    return {"description": model.get("description", ""), "anyOf": forms}


def _with_coercions(schema: JsonSchemaValue) -> JsonSchemaValue:
    """Widen a key's schema to what loading converts: a column named 2024 is text, and "10" is a number."""
    schema = dict(schema)
    for keyword in ("anyOf", "prefixItems"):
        if keyword in schema:
            schema[keyword] = [_with_coercions(inner) for inner in schema[keyword]]
    if "items" in schema:
        schema["items"] = _with_coercions(schema["items"])

    declared = schema.get("type")
    if declared in ("integer", "number"):
        return schema | {"type": [declared, "string", "boolean"], "pattern": _NUMERAL}
    if declared in ("string", "boolean") and "enum" not in schema:
        return schema | {"type": ["string", "number", "boolean"]}
    return schema


AnyOp = Annotated[OpSettings, AsWritten]
Chain = Annotated[tuple[AnyOp, ...], BeforeValidator(as_list, json_schema_input_type=list[AnyOp] | AnyOp | None)]
