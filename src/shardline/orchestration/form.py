"""What a person may change when starting a run from an orchestrator's UI."""

from collections.abc import Mapping
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from shardline.spec.params import Param
from shardline.spec.pipeline import Pipeline

SETTINGS = {
    "source": ("source.uri", "Where the rows are: a file, glob or folder, or a database URL."),
    "root": ("root", "Where artifacts go. A step whose result is already there does nothing."),
    "epochs": ("train.epochs", "The most passes over the train split."),
    "workers": ("train.workers", "How many workers train together."),
    "accept": ("gates.accept", "Changes to let through the gates this once: column names, rows, model, or all."),
}
"""The fields that stand for a setting: its dotted key, and a description."""

_WINDOW = {"start": "The start of the data window.", "end": "The end of the data window."}


@dataclass(frozen=True)
class Field:
    name: str
    default: Param
    description: str
    setting: str | None = None
    """The setting that it replaces, or None if it is one of the pipeline's parameters."""


def fields_of(pipeline: Pipeline) -> list[Field]:
    """The source, the pipeline's parameters, then the other settings. A parameter hides a setting of its name."""
    params = [
        Field(name, default, _WINDOW.get(name, f"The pipeline file's parameter {name}."))
        for name, default in pipeline.params.items()
    ]
    defaults = {name: attrgetter(key)(pipeline) for name, (key, _) in SETTINGS.items()}
    defaults["accept"] = ",".join(defaults["accept"]) if pipeline.gated else None
    if pipeline.source.password:  # Whoever may start a run must not thereby get to send it to another server.
        defaults["source"] = None
    settings = [
        Field(name, defaults[name], description, key)
        for name, (key, description) in SETTINGS.items()
        if name not in pipeline.params and defaults[name] is not None
    ]
    return sorted([*params, *settings], key=lambda field: field.setting != "source.uri")


def changes(pipeline: Pipeline, values: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The settings and the parameters that a filled-in form gives. None stands for a field left blank."""
    settings, params = {}, {}
    for field in fields_of(pipeline):
        if (value := values.get(field.name)) is None:
            continue
        if field.setting is None:
            params[field.name] = value
        elif value != field.default:
            settings[field.setting] = value
    return settings, params
