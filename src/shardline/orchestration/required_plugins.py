"""The plug-ins that a pipeline file uses, and whether the places where its steps run will have them.

Every step loads the whole file, so each needs every plug-in that the file uses, and not only those that it runs.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import BaseModel, ValidationError

from shardline.databases.base import DATABASES
from shardline.errors import InputError
from shardline.formats.base import FILE_FORMATS, named_by
from shardline.orchestration import step_sources
from shardline.orchestration.step_sources import StepSource
from shardline.registry import Plugin, PluginError, Registry, outside_packages
from shardline.spec.export import FORMAT_PLUGINS
from shardline.spec.ops import INSTALLED_OPS
from shardline.spec.pipeline import Pipeline
from shardline.spec.tasks import TASK_PLUGINS
from shardline.spec.train import FAMILY_PLUGINS
from shardline.steps.table import Step

_HOW_TO_BUILD = "docs/reference/images.md shows how"


class OutsidePlugin(BaseModel, frozen=True):
    """A plug-in that does not come with Shardline."""

    group: str
    noun: str
    name: str
    package: str


def used_by(pipeline: Pipeline) -> list[OutsidePlugin]:
    """The outside plug-ins that the file uses, as far as it tells without a look at the data."""
    if not outside_packages():
        return []
    used = []
    for registry, name in _all_used(pipeline):
        package = registry.outside_package(name)
        if package:
            used.append(OutsidePlugin(group=registry.group, noun=registry.noun, name=name, package=package))
    return list(dict.fromkeys(used))


def warnings_of(steps: Sequence[Step], pipeline: Pipeline) -> list[str]:
    """A warning, if the file uses outside plug-ins and leaves some of these steps to Shardline's own images."""
    used = used_by(pipeline)
    on_default_images = [step.name for step in steps if not pipeline.resources.of(step.name).image]
    if not used or not on_default_images:
        return []
    problem = f"the pipeline file uses {_listed(used)}, which Shardline's images lack"
    remedy = f"build an image for {', '.join(on_default_images)}, and name it in `resources.image`"
    return [f"{problem}; {remedy} ({_HOW_TO_BUILD})"]


def require(documents: Any) -> None:
    """Raise unless this Python has the plug-ins that `used_by` gave elsewhere, and that came here as plain data."""
    try:
        required = [OutsidePlugin.model_validate(document) for document in documents]
    except (ValidationError, TypeError):
        raise InputError("the pipeline's list of plug-ins is damaged; compile it again") from None
    missing = [plugin for plugin in required if plugin.name not in Registry(plugin.group, plugin.noun, Plugin)]
    if missing:
        problem = f"the pipeline file uses {_listed(missing)}, which the Python that runs this step lacks"
        packages = ", ".join(dict.fromkeys(plugin.package for plugin in missing))
        raise PluginError(f"{problem}; install {packages} there, or in the step's image ({_HOW_TO_BUILD})")


def _all_used(pipeline: Pipeline) -> Iterator[tuple[Registry[Any], str]]:
    """The registry and the name of each plug-in that the file uses, Shardline's own among them."""
    for source in step_sources.read_by_any_step(pipeline):
        for name in _file_formats(source):
            yield FILE_FORMATS, name
        if source.database:
            yield DATABASES, source.database.name
    if pipeline.label.task:
        yield TASK_PLUGINS, pipeline.label.task
    for name in sorted(pipeline.features.op_names):
        yield INSTALLED_OPS, name
    for settings in pipeline.train.models():
        yield FAMILY_PLUGINS, settings.family.name
    for name in pipeline.export:
        yield FORMAT_PLUGINS, name


def _file_formats(source: StepSource) -> Iterator[str]:
    """The formats that a source names, by `format`, by its extension or by a key that no other format has."""
    file_format = named_by(source.settings)
    if file_format:
        yield file_format.name
    for key in sorted(source.given_keys):
        owners = [name for name, candidate in FILE_FORMATS.items() if key in candidate.Settings.model_fields]
        if len(owners) == 1:
            yield owners[0]


def _listed(plugins: Sequence[OutsidePlugin]) -> str:
    """The plug-ins in words, with each package named once."""
    by_package: dict[str, list[str]] = {}
    for plugin in plugins:
        by_package.setdefault(plugin.package, []).append(f"the {plugin.noun} {plugin.name!r}")
    return " and ".join(f"{', '.join(names)} of {package}" for package, names in by_package.items())
