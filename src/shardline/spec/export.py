"""The `export` list. A model gives a format if it offers the interface that the format needs."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, ClassVar, get_args

from shardline.registry import Plugin, Registry
from shardline.spec.demands import Demand
from shardline.spec.installed import OneOf
from shardline.spec.train import FAMILY_PLUGINS, FamilyPlugin, Framework, TrainSettings


class ExportFormatPlugin(Plugin):
    """What the pipeline file needs to know of an export format. `export.base.ExportFormat` adds what it does."""

    needs: ClassVar[type]
    """The interface that a trained model must offer, such as one of `models.offers`."""
    takes_raw_rows: ClassVar[bool] = False
    """Whether it holds the features. The others take what the shards hold."""
    suits_scoring: ClassVar[bool] = True
    """Whether evaluate, predict and serve may score with it, if it takes raw rows."""
    libraries: ClassVar[tuple[str, ...]] = ()
    """The model libraries that it is written and loaded with, by the names that import them."""
    fails: ClassVar[frozenset[Demand]] = frozenset()
    """The demands of tasks that it cannot meet. A task that has one of them is refused."""
    refused_ops: ClassVar[Mapping[str, str]] = {}
    """The ops that it cannot go with, each with the reason."""


FORMAT_PLUGINS = Registry("shardline.export_formats", "export format", ExportFormatPlugin)
FormatName = Annotated[str, OneOf(FORMAT_PLUGINS.keys)]

DEFAULT_FORMATS = ("savedmodel", "onnx")
SCORING_FORMATS = ("onnx", "savedmodel")
"""The formats to score raw rows with, the preferred one first."""


def gives(family: FamilyPlugin, format: str) -> bool:
    return FORMAT_PLUGINS[format].needs in family.offers


def can_score(format: str) -> bool:
    """Whether evaluate, predict and serve may use it."""
    return FORMAT_PLUGINS[format].takes_raw_rows and FORMAT_PLUGINS[format].suits_scoring


def formats_of(family: FamilyPlugin) -> list[str]:
    """All that it gives, in the order of its offers."""
    return [name for offer in family.offers for name, format in FORMAT_PLUGINS.items() if format.needs is offer]


def format_libraries(formats: Iterable[str]) -> set[str]:
    return {library for name in formats for library in FORMAT_PLUGINS[name].libraries}


def candidates(train: TrainSettings, formats: Sequence[str]) -> list[TrainSettings]:
    """The settings of each model to train: those of `train.models()` that give all the formats."""
    return [settings for settings in train.models() if all(gives(settings.family, name) for name in formats)]


def default_formats(train: TrainSettings) -> tuple[str, ...]:
    if train.is_auto and train.framework == "torch":  # Whatever its candidates, such a run need not have TensorFlow.
        return (_scoring_format(train),)
    families = [settings.family for settings in train.models()]
    given_by_all = [name for name in DEFAULT_FORMATS if all(gives(family, name) for family in families)]
    return checked_formats(train, given_by_all)


def checked_formats(train: TrainSettings, asked: Sequence[str]) -> tuple[str, ...]:
    """Each format once. One that can score raw rows is added if none can, because evaluate and predict need it."""
    formats = tuple(dict.fromkeys(asked))
    if not any(can_score(name) for name in formats):
        formats += (_scoring_format(train),)
    if candidates(train, formats):
        return formats

    families = [settings.family for settings in train.models()]
    for name in formats:
        if not any(gives(family, name) for family in families):
            raise ValueError(cannot_give(families, name))
    raise ValueError(f"none of the candidates of `auto` gives all of {', '.join(formats)}")


def cannot_give(families: Sequence[FamilyPlugin], format: str) -> str:
    """Say what these families give instead, and which give the format."""
    given = dict.fromkeys(name for family in families for name in formats_of(family))
    titles = _either(family.title for family in families)
    return f"{titles} gives {', '.join(given) or 'no format'}; {format} comes from {_sources_of(format)}"


def _sources_of(format: str) -> str:
    """The families that give it. One goes by its name where others with its title do not give it."""
    families = _installed_families()
    able = [family for family in families if gives(family, format)]
    titles_of_others = {family.title for family in families if not gives(family, format)}
    return _either(family.name if family.title in titles_of_others else family.title for family in able)


def _scoring_format(train: TrainSettings) -> str:
    for name in SCORING_FORMATS:
        if candidates(train, [name]):
            return name
    return SCORING_FORMATS[0]


def _installed_families() -> list[FamilyPlugin]:
    """Each with each framework, since what a network offers depends on that."""
    settings = [TrainSettings.model_construct(framework=framework) for framework in get_args(Framework)]
    return [family(variant) for family in FAMILY_PLUGINS.values() for variant in settings]


def _either(names: Iterable[str]) -> str:
    return " or ".join(dict.fromkeys(names)) or "no installed model"
