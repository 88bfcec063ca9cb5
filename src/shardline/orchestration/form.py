"""What a person may change when starting a run from an orchestrator's UI."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from shardline.spec.database import DatabaseSettings
from shardline.spec.params import Param
from shardline.spec.pipeline import Pipeline
from shardline.training.settings import LoopSettings


class Setting(NamedTuple):
    key: str
    description: str


SETTINGS = {
    "source": Setting("source.uri", "Where the rows are: a file, glob or folder, or a database URL."),
    "root": Setting("root", "Where artifacts go. A step whose result is already there does nothing."),
    "epochs": Setting("train.epochs", "The most passes over the train split."),
    "workers": Setting("train.workers", "How many workers train together."),
    "accept": Setting("gates.accept", "Changes to let through the gates this once: column names, rows, model, or all."),
}
"""The fields that stand for a setting, by name."""

_WINDOW_DESCRIPTIONS = {"start": "The start of the data window.", "end": "The end of the data window."}


@dataclass(frozen=True)
class Field:
    name: str
    default: Param
    description: str
    setting: str | None = None
    """The dotted key of the setting that it replaces, or None if it is one of the pipeline's parameters."""


def fields_of(pipeline: Pipeline) -> list[Field]:
    """The source, the pipeline's parameters, then the other settings. A parameter hides a setting of its name."""
    fields = []
    for name, default in pipeline.params.items():
        description = _WINDOW_DESCRIPTIONS.get(name, f"The pipeline file's parameter {name}.")
        fields.append(Field(name, default, description))

    for name, default in _offered_settings(pipeline).items():
        if name in pipeline.params:
            continue
        description = SETTINGS[name].description
        if name == "source" and pipeline.joins:
            description += " The joins keep their own tables."
        field = Field(name, default, description, SETTINGS[name].key)
        if name == "source":
            fields.insert(0, field)
        else:
            fields.append(field)
    return fields


def changes(pipeline: Pipeline, values: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The settings and the parameters that a filled-in form gives. None stands for a field left blank."""
    settings = {}
    params = {}
    for field in fields_of(pipeline):
        value = values.get(field.name)
        if value is None:
            continue
        if field.setting is None:
            params[field.name] = value
        elif value != field.default:
            settings[field.setting] = value
    return settings, params


def _offered_settings(pipeline: Pipeline) -> dict[str, Param]:
    """The file's value of each setting that its form offers."""
    values: dict[str, Param] = {
        "root": pipeline.root,
        "epochs": pipeline.train.part(LoopSettings).epochs,
        "workers": pipeline.train.workers,
    }
    if pipeline.gated:
        values["accept"] = ",".join(pipeline.gates.accept)
    # Whoever may start a run must not thereby get to send the password to another server.
    if not pipeline.source.part(DatabaseSettings).password:
        values["source"] = pipeline.source.uri
    return values
