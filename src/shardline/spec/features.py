"""The `label`, `features` and `shards` sections: what transform needs."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from shardline.spec.base import Problem, Section, Text, Texts
from shardline.spec.extensible import Extensible
from shardline.spec.ops import Chain
from shardline.spec.tasks import TASK_PLUGINS, TaskName
from shardline.spec.units import Size


class LabelSettings(Extensible):
    """What to predict. Short form: `label: COLUMN`."""

    column: Text
    """The column. Rows in which it is missing are counted and left out of the shards."""
    task: TaskName | None = None
    """By default: binary for two values; multiclass for text or up to 20 whole numbers; else regression.
    A list column is multilabel, and a key that only one task has, such as `quantiles`, names that task."""
    positive: Text | None = None
    """A binary label's positive class. By default 1, true or yes, or else the class that sorts last."""
    weight: Text | None = None
    """A column with each row's weight in the loss and the metrics: a number, 0 or more. It gets no default feature."""

    @classmethod
    def all_parts(cls) -> Sequence[type[Section]]:
        return list(dict.fromkeys(task.Settings for task in TASK_PLUGINS.values()))

    def chosen_parts(self) -> Sequence[type[Section]]:
        return [TASK_PLUGINS[self.task].Settings] if self.task else []

    @property
    def grouped_by(self) -> tuple[str, ...]:
        """The columns whose values make the task's groups, if it has groups."""
        if self.task is None:
            return ()
        task = TASK_PLUGINS[self.task]
        return task.group_columns(self.part(task.Settings))

    @classmethod
    def expand(cls, value: Any) -> Any:
        if isinstance(value, str | int):
            return {"column": value}
        if not isinstance(value, dict):
            return value
        for key in [key for key in value if key not in cls.model_fields]:
            value = _with_task_of_key(value, key)
        return value

    @model_validator(mode="after")
    def _check_positive_and_weight(self) -> Self:
        if self.positive is not None and self.task and not TASK_PLUGINS[self.task].takes_positive:
            raise Problem(("positive",), f"only a binary label has a positive class, and this one is {self.task}")
        if self.weight == self.column:
            raise Problem(("weight",), "is the label; to weigh classes, use `train.class_weight`")
        return self


def _with_task_of_key(section: dict[str, Any], key: str) -> dict[str, Any]:
    """The `label` section with the task that one of its keys belongs to. A key of another task is refused."""
    owners = [name for name, task in TASK_PLUGINS.items() if key in task.Settings.model_fields]
    named = section.get("task")
    if not owners or named in owners:
        return section
    if named is None and len(owners) == 1:
        return section | {"task": owners[0]}
    if named is None or str(named) in TASK_PLUGINS:
        raise Problem((key,), f"is only for `task: {'` or `task: '.join(owners)}`")
    return section  # The task's name has an error of its own.


class FeatureSettings(Section):
    """How columns become features. A column that is not listed gets defaults for its type."""

    exclude: Texts = ()
    """Columns that get no feature of their own."""
    columns: dict[Text, Chain] = {}
    """Ops by column, applied in order. The feature keeps the column's name."""
    add: dict[Text, Chain] = {}
    """Further features by name. Each starts with `column`, `ratio`, `difference` or `cross`."""
    module: str | None = None
    """A Python file with a tensorflow-transform `preprocessing_fn`, relative to the pipeline file.
    With one, a column that is not listed gets no default feature."""
    module_inputs: dict[Text, Literal["scalar", "column", "sparse"]] = {}
    """How `preprocessing_fn` gets a column: as `[batch]`, as `[batch, 1]`, or as a SparseTensor."""
    plan: str | None = None
    """A transform artifact whose fitted plan is applied as it is, in place of all other keys here."""
    max_list_length: Annotated[int, Field(ge=1)] = 256
    """Lists are padded to the longest in the train split, but cut at this length."""

    @property
    def has_defaults(self) -> bool:
        """Whether a column that is not listed gets a default feature."""
        return not self.module and not self.plan

    @property
    def used_columns(self) -> set[str]:
        """The columns that the chains under `columns` and `add` read."""
        operands = {column for chain in self.add.values() for column in chain[0].operands}
        return operands.union(self.columns)

    @property
    def text_columns(self) -> list[str]:
        """The columns whose words a feature reads."""
        chains = [*self.columns.items(), *((chain[0].operands[0], chain) for chain in self.add.values())]
        return sorted({column for column, chain in chains if any(op.reads_words for op in chain)})

    @property
    def op_names(self) -> set[str]:
        """The ops that the chains name."""
        chains = [*self.columns.values(), *self.add.values()]
        return {op.name for chain in chains for op in chain}

    @model_validator(mode="after")
    def _check_starts_of_chains(self) -> Self:
        """An op that names its own columns starts each chain under `add`, and stands nowhere else."""
        for name, chain in self.add.items():
            if not chain or not chain[0].operands:
                raise Problem(("add", name), "must start with `column`, `ratio`, `difference` or `cross`")
        for section, chains in (("columns", self.columns), ("add", self.add)):
            for name, chain in chains.items():
                for place, op in enumerate(chain):
                    may_name_columns = section == "add" and place == 0
                    if op.operands and not may_name_columns:
                        raise Problem((section, name, place), f"{op.name} can only start a feature under `add`")
        return self

    @model_validator(mode="after")
    def _check_contradictions(self) -> Self:
        for key in ("columns", "add", "module"):
            if self.plan and getattr(self, key):
                raise Problem((key,), "cannot be combined with `plan`, whose features are fitted already")
        for name in self.exclude:
            if name in self.columns:
                raise Problem(("columns", name), "is also under `exclude`")
        return self


class ShardSettings(Section):
    """The files that training reads."""

    format: Literal["tfrecord", "parquet", "npz", "hdf5", "netcdf"] = "tfrecord"
    """`tfrecord` holds tf.Example records. `npz`, `hdf5` and `netcdf` hold an array for each feature."""
    size: Size = 8 * 2**20
    """The size of file to aim for."""
    seed: Annotated[int, Field(ge=0)] = 0
    """Seeds the shuffle."""
