"""Sections to which plug-ins add keys, as a file format does to `source` and a model family to `train`."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeVar

from pydantic import (
    ConfigDict,
    GetJsonSchemaHandler,
    ModelWrapValidatorHandler,
    SerializerFunctionWrapHandler,
    ValidationError,
    model_serializer,
    model_validator,
)
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema, InitErrorDetails, PydanticCustomError

from shardline.spec.base import Section
from shardline.spec.descriptions import describe

S = TypeVar("S", bound=Section)


class Extensible(Section):
    """Its fields are the keys that all kinds share. Each kind declares its own in a `Section`, here called a part.

    A pipeline file writes them all side by side. Only the parts' keys that differ from their defaults are kept, so
    a dump reads the same whatever else is installed.
    """

    model_config = ConfigDict(extra="allow")

    @classmethod
    def all_parts(cls) -> Sequence[type[Section]]:
        """The settings of every installed kind."""
        raise NotImplementedError

    def chosen_parts(self) -> Sequence[type[Section]]:
        """The settings of the kind that this section names, if it does. A key that several parts have is theirs."""
        return ()

    def part(self, kind: type[S]) -> S:
        """The settings of one kind, with its defaults for the keys that were left out."""
        return kind.model_validate(_only_keys_of(kind, self.model_extra or {}))

    @property
    def part_keys(self) -> list[str]:
        """The keys that were given, and that belong to some kind alone."""
        return list(self.model_extra or ())

    def without(self, keys: Collection[str]) -> Self:
        """A copy in which these keys have their defaults."""
        fields = type(self).model_fields
        copy = self.model_copy(update={key: fields[key].default for key in keys if key in fields})
        for key in keys:
            (copy.model_extra or {}).pop(key, None)
        return copy

    @classmethod
    def _known_keys(cls) -> Collection[str]:
        return [*cls.model_fields, *(key for part in cls.all_parts() for key in part.model_fields)]

    @model_validator(mode="wrap")
    @classmethod
    def _check_parts(cls, value: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        """Check the shared keys and those of the parts, and report the mistakes in all of them together."""
        try:
            section = validate(value)
        except ValidationError as error:
            if not isinstance(value, dict):
                raise
            given = {key: value[key] for key in value if key not in cls.model_fields}
            raise cls._joined([error, *cls._settle(given, chosen=())]) from None

        assert section.model_extra is not None
        errors = cls._settle(section.model_extra, section.chosen_parts())
        if errors:
            raise cls._joined(errors)
        return section

    @classmethod
    def _settle(cls, given: dict[str, Any], chosen: Sequence[type[Section]]) -> list[ValidationError]:
        """Replace each value in `given` by its checked form, and remove those that are defaults. Returns the errors.

        A key is checked by the first part that has it. A chosen part is checked even if none of its keys is given.
        """
        unchecked = set(given)
        parts = list(chosen)
        if unchecked - {key for part in chosen for key in part.model_fields}:
            parts += [part for part in cls.all_parts() if part not in chosen]

        errors = []
        for part in parts:
            keys = unchecked & part.model_fields.keys()
            if not keys and part not in chosen:
                continue
            unchecked -= keys
            try:
                checked = part.model_validate(_only_keys_of(part, given))
            except ValidationError as error:
                errors.append(error)
                continue
            for key in keys:
                given[key] = getattr(checked, key)
                if cls._is_default(key, given[key], part):
                    del given[key]
        return errors

    @classmethod
    def _is_default(cls, key: str, value: Any, part: type[Section]) -> bool:
        """Whether leaving the key out would mean the same, to this part and to any other that has it."""
        if value != _default(part, key):
            return False
        return all(value == _default(other, key) for other in cls.all_parts() if key in other.model_fields)

    @classmethod
    def _joined(cls, errors: Sequence[ValidationError]) -> ValidationError:
        lines = []
        for error in errors:
            for line in error.errors():
                kind = PydanticCustomError(line["type"], line["msg"], line.get("ctx"))
                lines.append(InitErrorDetails(type=kind, loc=line["loc"], input=line["input"]))
        return ValidationError.from_exception_data(cls.__name__, lines)

    @model_serializer(mode="wrap")
    def _serialize(self, serialize: SerializerFunctionWrapHandler) -> Any:
        _build_sections(self.model_extra)
        return serialize(self)

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: CoreSchema, handler: GetJsonSchemaHandler) -> JsonSchemaValue:
        reference = super().__get_pydantic_json_schema__(schema, handler)
        section = handler.resolve_ref_schema(reference)
        section["additionalProperties"] = False
        for kind in cls.all_parts():
            kind.model_rebuild()
            part = handler.resolve_ref_schema(handler(kind.__pydantic_core_schema__))
            describe(kind, part)
            for key, description in part["properties"].items():
                section["properties"].setdefault(key, description)
        return reference

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            """A part's key reads as an attribute too, as in `shardline.load(file).source.delimiter`."""
            try:
                return super().__getattr__(name)
            except AttributeError:
                if name.startswith("_"):
                    raise
                for kind in [*self.chosen_parts(), *self.all_parts()]:
                    if name in kind.model_fields:
                        return _default(kind, name)
                raise


def _build_sections(value: Any) -> None:
    """Finish the deferred classes of the sections in a part's value. pydantic 2.12 cannot dump them otherwise."""
    if isinstance(value, Section):
        type(value).model_rebuild()
    elif isinstance(value, dict):
        _build_sections(list(value.values()))
    elif isinstance(value, list | tuple):
        for item in value:
            _build_sections(item)


def _only_keys_of(part: type[Section], values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if key in part.model_fields}


def _default(part: type[Section], key: str) -> Any:
    return part.model_fields[key].get_default(call_default_factory=True)
