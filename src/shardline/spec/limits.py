"""How large a pipeline's settings may be. A few lines of YAML anchors can stand for billions of values."""

from collections.abc import Iterable, Mapping

from ruamel.yaml.nodes import MappingNode, ScalarNode, SequenceNode

from shardline.errors import InputError

SIZE = 4 * 2**20
"""The bytes of a pipeline file, and the characters of its values once anchors are written out."""
VALUES = 500_000
"""Its keys and values, once anchors are written out."""
NESTING = 64


def check_size(name: str, size: int) -> None:
    if size > SIZE:
        raise InputError(f"{name} is larger than {SIZE // 2**20} MiB, which is the limit for a pipeline's settings")


def too_deep(name: str) -> InputError:
    return InputError(f"{name} is nested more than {NESTING} levels deep, which is the limit")


def check_values(name: str, document: object) -> None:
    """Refuse settings that are past a limit. They are YAML nodes or plain data, whose parts may be shared."""
    values = 1
    characters = 0
    waiting = [(document, 1)]
    while waiting:
        value, depth = waiting.pop()
        text = value.value if isinstance(value, ScalarNode) else value
        if isinstance(text, str | bytes):
            characters += len(text)
            check_size(f"{name}, with its anchors written out,", characters)
            continue
        parts = [(part, depth + 1) for part in _parts(value)]
        if parts and depth > NESTING:
            raise too_deep(name)
        values += len(parts)
        if values > VALUES:
            raise InputError(f"{name} has more than {VALUES:,} values once anchors are written out, which is the limit")
        waiting += parts


def _parts(value: object) -> Iterable[object]:
    """The keys and values of a mapping, or the items of a list."""
    if isinstance(value, MappingNode):
        return (part for pair in value.value for part in pair)
    if isinstance(value, SequenceNode):
        return value.value
    if isinstance(value, Mapping):
        return (part for pair in value.items() for part in pair)
    if isinstance(value, list | tuple):
        return value
    return ()
