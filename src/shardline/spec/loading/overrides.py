"""Changing settings by dotted key, as `--set` does, before they are checked."""

import copy
import re
from collections.abc import Mapping
from typing import Any

from shardline.errors import InputError, Key, unknown
from shardline.spec import limits
from shardline.spec.loading import layout
from shardline.spec.origin import Origin

Overrides = Mapping[str, object]

_KEY_PART = re.compile(r'"([^"]+)"|([^.]+)')
_LONGEST_NAME_SHOWN = 40


def apply_overrides(document: dict[str, Any], overrides: Overrides, origin: Origin) -> None:
    """Set dotted keys. A part with a dot in it goes in double quotes: `types."sepal.length"`.

    Setting a join or an aggregate to null removes it.
    """
    for name, value in overrides.items():
        key = _parse_key(name)
        limits.check_values(f"--set {name}", value)
        section: Any = document
        for part in key[:-1]:
            if section.get(part) is None:
                section[part] = {}
            section = section[part]
            if not isinstance(section, dict):
                raise InputError(f"--set {name}: `{part}` holds a value, not further keys")
        if value is not None or not layout.is_removable(key):
            section[key[-1]] = unshared_copy(value)
        elif key[-1] in section:
            del section[key[-1]]
        else:
            raise InputError(f"--set {name}: {unknown('name', key[-1], section)}")
        origin.override(key)


def unshared_copy(value: Any) -> Any:
    """A deep copy in which no two keys hold one mapping, as after a YAML alias, so that a change reaches only one."""
    if isinstance(value, dict):
        return {key: unshared_copy(item) for key, item in value.items()}
    return copy.deepcopy(value)


def apply_defaults(document: dict[str, Any], defaults: Overrides) -> None:
    """Set those of some keys, like `name` or `source.uri`, that the document leaves out."""
    for name, value in defaults.items():
        if name == "name" and document.get("publish"):
            continue  # The name says where the published model is, so none can be made up.
        section_name, _, key = name.rpartition(".")
        section = document.setdefault(section_name, {}) if section_name else document
        if isinstance(section, dict):
            section.setdefault(key, value)


def _parse_key(name: str) -> Key:
    key = tuple(quoted or plain for quoted, plain in _KEY_PART.findall(name))
    if not key:
        raise InputError("--set needs a key before the `=`")
    if len(key) > limits.NESTING:
        raise limits.too_deep(f"--set {name[:_LONGEST_NAME_SHOWN]}...")
    return key
