"""Refusing a task with a model, a setting of `train` or an export format that cannot serve it.

The check runs when the pipeline file is loaded, if that names the task. A guessed task is checked before training.
"""

from collections.abc import Collection, Sequence
from itertools import product

from shardline.errors import SettingError
from shardline.spec.base import Section
from shardline.spec.demands import Demand
from shardline.spec.export import FORMAT_PLUGINS
from shardline.spec.tasks import TaskPlugin
from shardline.spec.train import FAMILY_PLUGINS, FamilyPlugin, TrainSettings


def check_task(task: type[TaskPlugin], own_settings: Section, train: TrainSettings, formats: Sequence[str]) -> None:
    """Raise a SettingError for the first setting that cannot go with the task. `own_settings` are its `Settings`."""
    demands = task.demands(own_settings)
    if train.class_weight and not task.takes_class_weight:
        problem = f"a {task.name} label has no classes of which each row has one; weigh its rows with `label.weight`"
        raise SettingError(("train", "class_weight"), problem)
    for settings in train.models():
        _check_family(settings.family, task, demands, key="candidates" if train.is_auto else "model")
    check_formats(task, own_settings, formats)


def check_ops(op_names: Collection[str], formats: Sequence[str]) -> None:
    """Raise a SettingError for the first export format that cannot go with one of the features' ops."""
    for name in formats:
        for op, reason in FORMAT_PLUGINS[name].refused_ops.items():
            if op in op_names:
                problem = f"a {name} file cannot go with the op `{op}`: {reason}"
                raise SettingError(("export",), f"{problem}; leave it out, and use onnx or savedmodel")


def _check_family(family: FamilyPlugin, task: type[TaskPlugin], demands: Sequence[Demand], key: str) -> None:
    for demand in demands:
        if demand not in family.meets:
            problem = f"{family.settings.model} cannot {demand.value}, as this {task.name} label needs"
            raise SettingError(("train", key), f"{problem}; use {' or '.join(_able_families(demands))}")
    family.check_task(task)


def _able_families(demands: Sequence[Demand]) -> list[str]:
    families = [family for family in FAMILY_PLUGINS.values() if not family.needs_argument]
    return [family.name for family in families if family.meets.issuperset(demands)]


def check_formats(task: type[TaskPlugin], own_settings: Section, formats: Sequence[str]) -> None:
    for name, demand in product(formats, task.demands(own_settings)):
        if demand in FORMAT_PLUGINS[name].fails:
            problem = f"a {name} file cannot {demand.value}, as this {task.name} label needs"
            raise SettingError(("export",), f"{problem}; leave it out, and use onnx or savedmodel")
