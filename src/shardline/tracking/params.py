"""Settings as MLflow's params, and names and texts within MLflow's limits."""

import json
import re
from collections.abc import Mapping
from typing import Any

from shardline.spec.secrets import looks_secret
from shardline.store.artifact import digest

HIDDEN = "(hidden, since it may hold a secret)"

# MLflow allows 250 characters, and some names get a prefix.
_LONGEST_NAME = 200
_DIGEST_CHARACTERS = 6
# MLflow also allows `/`, but then reads the name as a path, and `:`, but not on Windows.
_NOT_IN_NAMES = re.compile(r"[^\w. -]|^\.| $")
_LONGEST_VALUE = 6000
_MOST_KEYS_SPELLED_OUT = 200


def as_params(settings: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    """Each setting that has a value, as text, by its dotted key. A mapping of very many columns stays one value."""
    params: dict[str, str] = {}
    for key, value in settings.items():
        name = f"{prefix}{key}"
        if isinstance(value, dict) and len(value) <= _MOST_KEYS_SPELLED_OUT:
            params |= as_params(value, f"{name}.")
        elif value is not None and value != []:
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            params[name] = HIDDEN if looks_secret(key, text) else text
    return params


def fitted_name(name: str) -> str:
    """A name that MLflow takes. One that had to be changed ends in a digest, so that two never become one."""
    plain = _NOT_IN_NAMES.sub("_", name)[:_LONGEST_NAME]
    if plain == name:
        return name
    return f"{plain}-{digest(name)[:_DIGEST_CHARACTERS]}"


def fitted_value(text: str) -> str:
    """The text of a param or a tag, cut to a length that MLflow takes."""
    if len(text) <= _LONGEST_VALUE:
        return text
    return text[: _LONGEST_VALUE - 1] + "…"
