"""Sections to which plug-ins add keys, as a file format does to `source` and a model family to `train`."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeVar

from pydantic import ConfigDict, GetJsonSchemaHandler, model_validator
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema

from shardline.spec.base import Section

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
        return kind.model_validate(self._given_for(kind))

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

    def _given_for(self, kind: type[Section]) -> dict[str, Any]:
        given = self.model_extra or {}
        return {key: value for key, value in given.items() if key in kind.model_fields}

    @classmethod
    def _known_keys(cls) -> Collection[str]:
        return [*cls.model_fields, *(key for part in cls.all_parts() for key in part.model_fields)]

    @model_validator(mode="after")
    def _check_parts(self) -> Self:
        """Each key is checked by the first part that has it. A chosen part is checked even if none of its is given."""
        given = self.model_extra
        assert given is not None
        unchecked = set(given)
        chosen = self.chosen_parts()
        others = self.all_parts() if unchecked - {key for part in chosen for key in part.model_fields} else ()

        for kind in [*chosen, *others]:
            own_keys = unchecked & kind.model_fields.keys()
            if not own_keys and kind not in chosen:
                continue
            checked = self.part(kind)
            for key in own_keys:
                given[key] = getattr(checked, key)
                if given[key] == kind.model_fields[key].get_default(call_default_factory=True):
                    del given[key]
            unchecked -= own_keys
        return self

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: CoreSchema, handler: GetJsonSchemaHandler) -> JsonSchemaValue:
        reference = handler(schema)
        section = handler.resolve_ref_schema(reference)
        section["additionalProperties"] = False
        for kind in cls.all_parts():
            kind.model_rebuild()
            part = handler.resolve_ref_schema(handler(kind.__pydantic_core_schema__))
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
                        return kind.model_fields[name].get_default(call_default_factory=True)
                raise
