"""Writing a value as one line of YAML, for a user to keep in a pipeline file."""

import json
import re
from typing import Any

from shardline.spec.loading import parse_yaml

_PLAIN_TEXT = re.compile(r"[A-Za-z_./][\w./-]*( [\w./-]+)*")
_OLD_BOOLEANS = ("yes", "no", "on", "off")
_ESCAPED_IN_YAML = re.compile(r"[\x7f-\x9f\u2028\u2029\ufeff]")


def on_one_line(value: Any) -> str:
    """The value on one line, quoted only where YAML would misread it."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{on_one_line(key)}: {on_one_line(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(on_one_line, value)) + "]"
    if not isinstance(value, str):
        return json.dumps(value)
    if _PLAIN_TEXT.fullmatch(value) and value.lower() not in _OLD_BOOLEANS and parse_yaml(value, "") == value:
        return value
    return _ESCAPED_IN_YAML.sub(lambda match: f"\\u{ord(match[0]):04x}", json.dumps(value, ensure_ascii=False))
