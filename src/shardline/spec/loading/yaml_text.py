"""Parsing YAML within the limits on its size, and noting where each key stands."""

from collections.abc import Iterator
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.composer import Composer
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from shardline.errors import InputError, Key
from shardline.spec import limits
from shardline.spec.urls import redacted

# A key that lies deeper is reported at the place of the section around it.
_DEEPEST_PLACE = 8


class _Constructor(SafeConstructor):
    """Keeps dates as the text that was typed, so that settings survive a trip through JSON."""


_Constructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


class _TooDeepError(Exception):
    pass


class _Composer(Composer):
    """Stops at the limit on nesting, long before Python's own."""

    nesting = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.nesting > limits.NESTING:
            raise _TooDeepError
        self.nesting += 1
        node = super().compose_node(parent, index)
        self.nesting -= 1
        return node


def parse_yaml(text: str, name: str) -> Any:
    """The data in a text. `name` is what errors call the text."""
    data, _ = parse_with_places(text, name)
    return data


def parse_with_places(text: str, name: str) -> tuple[Any, dict[Key, str]]:
    """The data, and the place of each key as NAME:LINE:COLUMN."""
    limits.check_size(name, len(text))
    # YAML 1.2, in which `yes` and `NO` are text and `1e-3` is a number.
    yaml = YAML(typ="safe", pure=True)
    yaml.Composer = _Composer
    yaml.Constructor = _Constructor
    try:
        root = yaml.compose(text)
        if root is None:
            return None, {}
        # Building the data copies what merge keys name, so the check comes first.
        limits.check_values(name, root)
        places = dict(_places(root, (), name))
        return yaml.constructor.construct_document(root), places
    except _TooDeepError:
        raise limits.too_deep(name) from None
    except MarkedYAMLError as error:
        raise _syntax_error(error, name) from None
    except (YAMLError, ValueError, TypeError, LookupError) as error:
        raise InputError(f"{name}: not valid YAML: {str(error).splitlines()[0]}") from None


def _syntax_error(error: MarkedYAMLError, name: str) -> InputError:
    place = _place(name, error.problem_mark or error.context_mark)
    problem = ", ".join(part for part in (error.context, error.problem) if part)
    # The parser repeats both values of a key that stands twice, and either may be a secret.
    problem = problem.partition(' with value "')[0]
    return InputError(f"{place}: not valid YAML: {redacted(problem)}")


def _places(node: Node, key: Key, name: str) -> Iterator[tuple[Key, str]]:
    if len(key) == _DEEPEST_PLACE:
        return
    if isinstance(node, MappingNode):
        for key_node, value_node in node.value:
            child = (*key, str(key_node.value))
            yield child, _place(name, key_node.start_mark)
            yield from _places(value_node, child, name)
    elif isinstance(node, SequenceNode):
        for index, item in enumerate(node.value):
            yield (*key, index), _place(name, item.start_mark)
            yield from _places(item, (*key, index), name)


def _place(name: str, mark: Any) -> str:
    return f"{name}:{mark.line + 1}:{mark.column + 1}"
