"""What shards hold of a row beside its features and its label: its weight, its group, its key and its time.

None of them is an input of the model, or a part of the stored plan.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from shardline.features.plan import Plan
from shardline.features.schema import Field, Schema
from shardline.shards.rows import Rows
from shardline.tables import times
from shardline.tasks import groups
from shardline.tensors import inputs


@dataclass(frozen=True)
class Carried:
    """The raw columns from which each is made. What has none is not carried."""

    weight: str | None = None
    group: tuple[str, ...] = ()
    time: str | None = None
    key: tuple[str, ...] = ()

    @property
    def columns(self) -> list[str]:
        return [column for column in (self.weight, *self.group, *self.key, self.time) if column]

    def schema(self, plan: Plan) -> Schema:
        """The plan's schema with a field for each thing that is carried."""
        taken = {field.name for field in plan.shard_schema.fields}
        fields = {}
        if self.weight:
            fields["weight"] = Field(name=_claim(self.weight, taken), dtype="float32")
        if self.group:
            fields["group"] = Field(name=_claim("group", taken), dtype="int64")
        if self.key:
            fields["key"] = Field(name=_claim("key", taken), dtype="int64")
        if self.time:
            fields["time"] = Field(name=_claim("time", taken), dtype="int64")

        of_ops = plan.shard_schema.features[: len(plan.features)]
        of_module = plan.shard_schema.features[len(plan.features) :]
        names = {role: field.name for role, field in fields.items()}
        return plan.shard_schema.model_copy(update={"features": (*of_ops, *fields.values(), *of_module), **names})

    def values(self, table: pa.Table, schema: Schema) -> Rows:
        """What is carried of these raw rows, by its name in the schema."""
        rows: Rows = {}
        if schema.weight:
            rows[schema.weight] = inputs.as_numbers(table[self.weight]).astype(np.float32)
        if schema.group:
            rows[schema.group] = groups.of_rows(table, self.group)
        if schema.key:
            rows[schema.key] = groups.of_rows(table, self.key)
        if schema.time:
            rows[schema.time] = times.microseconds(table[self.time])
        return rows


def _claim(name: str, taken: set[str]) -> str:
    """The name, with as many `_` after it as make it new. It is added to `taken`."""
    while name in taken:
        name += "_"
    taken.add(name)
    return name
