"""Columns that give the label away, alone or together, as a sample of the train split shows them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import pyarrow as pa

from shardline.compute import arrays
from shardline.features import design
from shardline.tasks.label import Label
from shardline.tasks.label_column import LabelColumn
from shardline.tensors import inputs
from shardline.validation import formulas
from shardline.validation.suspects import LEAK, LEAK_ADVICE, Association, SetAssociation
from shardline.wording import joined_with_and

# An id with more values than this names things, such as customers, that may each keep their label.
_MOST_CODES = 20


@dataclass(frozen=True)
class Leak:
    columns: tuple[str, ...]
    reason: str
    """A clause that names the columns."""
    derived: bool = False
    """Whether `source.derive` says so, rather than the values."""
    partial: bool = False
    """Whether only some classes of a set are given away, so that the column may be needed for the others."""

    @property
    def warning(self) -> str:
        if len(self.columns) == 1:
            return f"{self.reason}, so {LEAK_ADVICE}"
        advice = "check that you have these columns at the time of the prediction"
        return f"{self.reason}, so {advice}; add those that you do not to `features.exclude`"


def find(sample: pa.Table, label: Label, used: Collection[str], operands: Sequence[str]) -> list[Leak]:
    """Each column in `used` that gives the label away, then at most one set of the others that does.

    `operands` are the columns from which `source.derive` makes the label.
    """
    columns = {name: arrays.whole(sample[name]) for name in used if inputs.is_scalar(sample[name].type)}
    labels = LabelColumn.of(label).read(sample)
    association = SetAssociation(labels) if label.shape else Association(labels, classes=bool(label.classes))
    leaks = []
    for name in used:
        if list(operands) == [name]:
            leaks.append(Leak((name,), f"the label is derived from {name!r}", derived=True))
        elif name in columns and not _is_id(name, columns[name], label):
            leaks += _leak_of(name, columns[name], association)
    others = set(used) - {leak.columns[0] for leak in leaks}
    if len(operands) > 1 and others.issuperset(operands):
        return [
            *leaks,
            Leak(tuple(operands), f"the label is derived from {joined_with_and(map(repr, operands))}", derived=True),
        ]
    if isinstance(association, SetAssociation):  # Searching for formulas once for each class would take too long.
        return leaks
    remaining = {name: values for name, values in columns.items() if name in others}
    candidates = {name: values for name, values in remaining.items() if not _is_id(name, values, label)}
    names = formulas.find(candidates, association)
    if names:
        leaks.append(Leak(names, f"{joined_with_and(map(repr, names))} together all but decide the label"))
    return leaks


def _leak_of(name: str, values: pa.Array, association: Association | SetAssociation) -> list[Leak]:
    """That of one column by itself, if it has one."""
    whole = Leak((name,), f"{name!r} all but decides the label by itself")
    if isinstance(association, Association):
        return [whole] if (association.of(values) or 0) >= LEAK else []
    strengths = association.by_class(values)
    decided = [repr(class_name) for class_name, strength in strengths.items() if strength >= LEAK]
    if not decided:
        return []
    if len(decided) == len(strengths):
        return [whole]
    return [Leak((name,), f"{name!r} all but decides which rows have {joined_with_and(decided)}", partial=True)]


def _is_id(name: str, values: pa.Array, label: Label) -> bool:
    most_codes = max(_MOST_CODES, 2 * len(label.classes))
    return design.is_named_like_id(name) and len(values.unique()) > most_codes
