"""Storing a dataclass whose fields are all arrays."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any, TypeVar

from shardline.tensors.backends.arrow import Array

Kind = TypeVar("Kind")


def to_arrays(instance: Any, prefix: str) -> dict[str, Array]:
    return {f"{prefix}.{field.name}": getattr(instance, field.name) for field in fields(instance)}


def from_arrays(kind: type[Kind], arrays: Mapping[str, Array], prefix: str) -> Kind:
    start = f"{prefix}."
    return kind(**{name.removeprefix(start): values for name, values in arrays.items() if name.startswith(start)})
