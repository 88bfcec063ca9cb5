"""Columns that give the label away, alone or together, as a sample of the train split shows them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import pyarrow as pa

from shardline.compute import arrays
from shardline.features import design
from shardline.tasks.label import Label
from shardline.tensors import inputs
from shardline.validation import formulas
from shardline.validation.suspects import LEAK, Association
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

    @property
    def warning(self) -> str:
        if len(self.columns) == 1:
            return f"{self.reason}; unless it is known when predicting, add it to `features.exclude`"
        return f"{self.reason}; add those that are not known when predicting to `features.exclude`"


def find(sample: pa.Table, label: Label, used: Collection[str], operands: Sequence[str]) -> list[Leak]:
    """Each column in `used` that gives the label away, then at most one set of the others that does.

    `operands` are the columns from which `source.derive` makes the label.
    """
    columns = {name: arrays.whole(sample[name]) for name in used if inputs.is_scalar(sample[name].type)}
    association = Association(arrays.whole(sample[label.column]), classes=bool(label.classes))
    leaks = []
    for name in used:
        if list(operands) == [name]:
            leaks.append(Leak((name,), f"the label is derived from {name!r}", derived=True))
        elif name in columns and _gives_label_away(name, columns[name], association, label):
            leaks.append(Leak((name,), f"{name!r} all but decides the label by itself"))
    others = set(used) - {leak.columns[0] for leak in leaks}
    if len(operands) > 1 and others.issuperset(operands):
        return [
            *leaks,
            Leak(tuple(operands), f"the label is derived from {joined_with_and(map(repr, operands))}", derived=True),
        ]
    remaining = {name: values for name, values in columns.items() if name in others}
    candidates = {name: values for name, values in remaining.items() if not _is_id(name, values, label)}
    names = formulas.find(candidates, association)
    if names:
        leaks.append(Leak(names, f"{joined_with_and(map(repr, names))} together all but decide the label"))
    return leaks


def _gives_label_away(name: str, values: pa.Array, association: Association, label: Label) -> bool:
    strength = association.of(values)
    return strength is not None and strength >= LEAK and not _is_id(name, values, label)


def _is_id(name: str, values: pa.Array, label: Label) -> bool:
    most_codes = max(_MOST_CODES, 2 * len(label.classes))
    return design.is_named_like_id(name) and len(values.unique()) > most_codes
