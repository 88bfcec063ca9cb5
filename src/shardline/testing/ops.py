"""The contract that every op must keep."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from shardline.features.plan import Plan
from shardline.ops.base import Op
from shardline.spec.descriptions import described_fields
from shardline.spec.ops import INSTALLED_OPS, parse_op
from shardline.tensors.backends.arrow import Array
from shardline.testing import plans
from shardline.testing.imports import data_libraries_loaded_by

__all__ = ["OpContract"]

SCHEMA = pa.schema(
    {
        "number": pa.float64(),
        "integer": pa.int64(),
        "text": pa.string(),
        "flag": pa.bool_(),
        "time": pa.timestamp("s"),
        "texts": pa.list_(pa.string()),
        "tensor": pa.list_(pa.list_(pa.float64(), 2), 2),
    }
)
_EXTREME_NUMBERS = [np.nan, np.inf, -np.inf, 1e308, 1e299, -1e299, 1e39, -1e12, 1e-30, 1e-290, 0.0, -0.0]
_EXTREME_INTEGERS = [2**63 - 1, -(2**63), 2**53 + 1, 0, -1]
_EXTREME_TEXTS = ["", " ", "never seen", "größer", "漢字", "two\nlines", "long " * 20]
_EXTREME_TIMES = [0, -1, 951_782_400, -(10**10), 10**10]


class OpContract:
    """Subclass it under a name that pytest collects, and set `op`. The op's package must be installed.

    class TestWinsorize(OpContract):
        op = Winsorize
        chains = [[{"column": "number"}, {"winsorize": 0.1}]]
    """

    op: ClassVar[type[Op]]
    chains: ClassVar[Sequence[Sequence[Any]]] = ()
    """Features that use the op, as under `features.add`. By default it is tried, with no settings, on what it takes.

    The columns are `number`, `integer`, `text`, `flag`, `time`, `texts` (lists of any length) and `tensor` (2 by 2).
    """

    def apply(self, chain: Sequence[Any], values: Any, train: Any) -> Array:
        """For tests of your own: the feature that a chain makes of a column's `values`, when fitted on `train`."""
        plan = plans.fit_in_memory({"columns": {"x": list(chain)}}, pa.table({"x": train}))
        return plan.transform(pa.table({"x": values}))["x"]

    def test_it_is_installed_under_its_name(self) -> None:
        assert INSTALLED_OPS.get(self.op.name) is self.op, f"no entry point `{self.op.name}` of shardline.ops names it"

    def test_it_and_its_keys_are_documented(self) -> None:
        assert self.op.__doc__, "it has no docstring"
        for key, field in described_fields(self.op).items():
            assert field.description, f"`{key}` has no docstring"

    def test_its_module_imports_no_data_library(self) -> None:
        """A scheduler has none, and must be able to load a pipeline file that names the op."""
        imported = data_libraries_loaded_by(self.op.__module__)
        assert not imported, f"it imports {', '.join(sorted(imported))}; take `np` and `pa` from shardline.plugins"

    def test_it_gives_the_kind_that_it_declares(self) -> None:
        plan = self._fit(_ordinary_rows())
        tried = [index for index, node in enumerate(plan.nodes) if node.op.name == self.op.name]
        assert tried, "no chain uses it"
        for index in tried:
            declared = self.op.gives or plan.serving.arguments(plan.nodes[index]).values[0].kind
            kind = plan.serving.values[index].kind
            assert kind == declared, f"its result is of the kind {kind!r}, and `gives` says {declared!r}"

    def test_it_fits_on_no_rows(self) -> None:
        table = _all_rows()
        plan = self._fit(table[:0])
        plans.assert_as_declared(plan, plan.transform(table), len(table))

    def test_the_back_ends_agree(self) -> None:
        """NumPy writes the shards, and TensorFlow and ONNX must give the same features in an exported model."""
        table = _all_rows()
        for train in _train_splits():
            plan = self._fit(train)
            expected = plan.transform(table)
            plans.assert_as_declared(plan, expected, len(table))
            plans.assert_same(plans.run_in_tensorflow(plan, table), expected)
            plans.assert_same(plans.run_in_onnx(plan, table), expected)

    def test_the_fit_does_not_depend_on_the_chunks(self) -> None:
        table = _all_rows()
        for train in (_ordinary_rows(), table):
            whole = self._fit(train)
            chunked = self._fit(train, cuts=[0, 1, 7, 7, len(train) // 2])
            assert chunked.shard_schema == whole.shard_schema, "the features' shapes or sizes differ"
            plans.assert_same(chunked.transform(table), whole.transform(table))

    def test_its_settings_and_state_survive_being_stored(self) -> None:
        table = _all_rows()
        for train in _train_splits():
            plan = self._fit(train)
            read = plans.stored_and_read(plan)
            for node, read_node in zip(plan.nodes, read.nodes, strict=True):
                assert parse_op(node.op.written()) == node.op, f"{node.op!r} reads back with other settings"
                assert read_node.state == node.state, f"{node.state} reads back as {read_node.state}"
            plans.assert_same(read.transform(table), plan.transform(table))

    def _fit(self, train: pa.Table, cuts: Sequence[int] = ()) -> Plan:
        chains = self.chains or self._default_chains()
        added = {f"chain_{index}": list(chain) for index, chain in enumerate(chains)}
        return plans.fit_in_memory({"add": added}, train, cuts)

    def _default_chains(self) -> list[list[Any]]:
        is_for_numbers = "number" in self.op.takes and not self.op.categorical
        columns = ["number", "integer"] if is_for_numbers else ["text"]
        return [[{"column": column}, self.op.name] for column in columns]


def _train_splits() -> list[pa.Table]:
    """Rows to fit on: none, only missing values, one value, ordinary values, and those with extreme ones."""
    ordinary = _ordinary_rows()
    return [ordinary[:0], _table([{}] * 3), ordinary.take([0, 0, 0]), ordinary, _all_rows()]


def _ordinary_rows(count: int = 60) -> pa.Table:
    """Skewed numbers, ties, and categories of unequal frequency."""
    random = np.random.default_rng(0)
    words = ["a", "a", "a", "b", "b", "c", "größer"]
    rows = [
        {
            "number": random.lognormal(1, 1) - 2,
            "integer": int(random.integers(-3, 10)),
            "text": str(random.choice(words)),
            "flag": bool(random.integers(2)),
            "time": int(random.integers(1_500_000_000, 1_800_000_000)),
            "texts": random.choice(words, random.integers(5)).tolist(),
            "tensor": random.normal(size=(2, 2)).tolist(),
        }
        for _ in range(count)
    ]
    return _table(rows)


def _all_rows() -> pa.Table:
    """The ordinary rows, then extreme values, then a row in which every value is missing."""
    rows: list[dict[str, Any]] = []
    for index, number in enumerate(_EXTREME_NUMBERS):
        text = _EXTREME_TEXTS[index % len(_EXTREME_TEXTS)]
        rows.append(
            {
                "number": number,
                "integer": _EXTREME_INTEGERS[index % len(_EXTREME_INTEGERS)],
                "text": text,
                "time": _EXTREME_TIMES[index % len(_EXTREME_TIMES)],
                "texts": [text, None, text, "a"],
                "tensor": [[number, None], [1.0, -number]],
            }
        )
    return pa.concat_tables([_ordinary_rows(), _table([*rows, {}])])


def _table(rows: Sequence[Mapping[str, Any]]) -> pa.Table:
    return pa.Table.from_pylist(rows, SCHEMA)
