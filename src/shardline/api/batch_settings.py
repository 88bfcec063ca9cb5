"""Turning the arguments of the functions that read a batch, with no pipeline file, into settings."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from shardline.api.arguments import below_source
from shardline.errors import InputError
from shardline.spec import loading
from shardline.spec.beam import BeamSettings
from shardline.spec.loading import Overrides
from shardline.spec.origin import Origin


def batch_document(
    name: str,
    section: Mapping[str, Any],
    overrides: Overrides,
    own_keys: Collection[str],
    other_sections: Collection[str] = (),
) -> dict[str, Any]:
    """What a pipeline file in the working folder would hold, with `section` under `name` and the overrides applied.

    An override is of the section's `source`, unless it starts with one of its `own_keys` or of the `other_sections`.
    """
    changed = {**section, "source": {}}
    document: dict[str, Any] = {name: changed}
    loading.expand_short_forms(document)
    for key, value in below_source(overrides).items():
        first = key.partition(".")[0]
        if first in other_sections:
            target = document
        elif first in own_keys:
            target = changed
        else:
            target = changed["source"]
        loading.apply_overrides(target, {key: value}, Origin())
        loading.expand_short_forms(document)  # The next override may reach into this one.
    loading.make_absolute(document, Path())
    return document


def beam_settings(beam: Mapping[str, Any], is_in_memory: bool) -> BeamSettings:
    settings = loading.section(BeamSettings, {}, beam)
    if is_in_memory and not settings.is_local:
        problem = f"the workers of {settings.runner} cannot reach this process's memory"
        raise InputError(f"{problem}; leave out `beam`, or give paths for the source and for `out`")
    return settings
