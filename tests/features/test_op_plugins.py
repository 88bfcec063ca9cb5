"""Ops as plug-ins: how they are found, what the JSON Schema says of them, and that the contract catches wrong ones."""

import json
import subprocess
import sys
from importlib import import_module

import jsonschema
import pyarrow as pa
import pytest
from pydantic import ValidationError

from shardline import InputError, registry
from shardline.features.plan import Plan
from shardline.spec.features import FeatureSettings
from shardline.spec.ops import INSTALLED_OPS
from shardline.spec.pipeline import Pipeline
from shardline.testing import plans
from shardline.testing.ops import OpContract

OUTSIDE_OPS = '''
import numpy

from shardline.plugins import np, pa
from shardline.plugins.ops import Moments, Op, expr


class Centre(Op):
    """Subtract the mean, and add some numbers."""

    name = "centre"
    short = "addends"
    addends: list[float] = []
    """What to add."""

    def statistic(self, args):
        return Moments([args.value.expr])

    def fit(self, summary):
        return {"mean": summary["mean"][0].as_py() if len(summary) else 0.0}

    def apply(self, state, args):
        return args.value.numbers(args.value.expr - state["mean"] + sum(self.addends))


class NotInstalled(Centre):
    name = "not_installed"


class BareKey(Centre):
    """Its key has no docstring."""

    name = "bare_key"
    bare: int = 0


class ClaimsIds(Centre):
    name = "claims_ids"
    gives = "id"


class NeedsRows(Centre):
    name = "needs_rows"

    def fit(self, summary):
        return {"mean": summary["mean"][0].as_py()}


class UnderstatesIds(Op):
    name = "understates_ids"
    gives = "id"

    def apply(self, state, args):
        return args.value.ids(expr.search_sorted(expr.fill_nan(args.value.expr, 0), [0, 1]), size=2, missing=None)


class SearchesForNan(Op):
    """`search_sorted` takes no NaN, and a NaN among its edges leaves them in no order."""

    name = "searches_for_nan"

    def apply(self, state, args):
        x = args.value.expr
        return args.value.numbers(expr.cast(expr.search_sorted(x, [0, np.nan, 2]), "float64"))


class MedianOfMeans(Moments):
    def merge(self, summaries):
        if not len(summaries):
            return summaries
        return pa.table({name: [np.median(summaries[name])] for name in summaries.column_names})


class DependsOnChunks(Centre):
    name = "depends_on_chunks"

    def statistic(self, args):
        return MedianOfMeans([args.value.expr])


class KeepsATuple(Centre):
    name = "keeps_a_tuple"

    def fit(self, summary):
        return super().fit(summary) | {"bounds": (0, 1)}
'''
ENTRY_POINTS = """
[shardline.ops]
centre = outside_ops:Centre
bare_key = outside_ops:BareKey
claims_ids = outside_ops:ClaimsIds
needs_rows = outside_ops:NeedsRows
understates_ids = outside_ops:UnderstatesIds
searches_for_nan = outside_ops:SearchesForNan
depends_on_chunks = outside_ops:DependsOnChunks
keeps_a_tuple = outside_ops:KeepsATuple
"""


def forget_entry_points():
    for value in vars(registry).values():
        if hasattr(value, "cache_clear"):
            value.cache_clear()


@pytest.fixture
def outside(tmp_path, monkeypatch):
    """The module of a package of ops that is installed for one test."""
    (tmp_path / "outside_ops.py").write_text(OUTSIDE_OPS)
    metadata = tmp_path / "outside_ops-1.0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: outside-ops\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text(ENTRY_POINTS)
    monkeypatch.syspath_prepend(tmp_path)
    forget_entry_points()
    yield import_module("outside_ops")
    del sys.modules["outside_ops"]
    monkeypatch.undo()
    forget_entry_points()


def validator():
    return jsonschema.Draft202012Validator(FeatureSettings.model_json_schema())


def test_an_outside_op_is_fitted_and_described_like_any_other(outside, apply):
    assert apply([{"centre": [10, 20]}], [1.0, 2, 6]).tolist() == [28, 29, 33]
    assert validator().is_valid({"columns": {"x": [{"centre": [10, 20]}, "centre"]}})
    assert not validator().is_valid({"columns": {"x": [{"centre": {"addend": 1}}]}})


def test_a_stored_plan_says_which_op_is_not_installed(outside, monkeypatch):
    plan = plans.fit_in_memory({"columns": {"x": ["centre"]}}, pa.table({"x": [1.0, 2]}))
    contents = dict(plan.files())
    monkeypatch.undo()
    forget_entry_points()
    with pytest.raises(InputError, match="the plan uses the op 'centre', which is not installed; install the package"):
        Plan.read(contents.__getitem__)


@pytest.mark.parametrize(
    ("op", "check", "expected"),
    [
        ("NotInstalled", "test_it_is_installed_under_its_name", "no entry point `not_installed`"),
        ("ClaimsIds", "test_it_and_its_keys_are_documented", "it has no docstring"),
        ("BareKey", "test_it_and_its_keys_are_documented", "`bare` has no docstring"),
        ("Centre", "test_its_module_imports_no_data_library", "it imports numpy"),
        ("ClaimsIds", "test_it_gives_the_kind_that_it_declares", "`gives` says 'id'"),
        ("NeedsRows", "test_it_fits_on_no_rows", "out of bounds"),
        ("UnderstatesIds", "test_it_fits_on_no_rows", "ids outside of its size"),
        ("SearchesForNan", "test_the_back_ends_agree", "Not equal to tolerance"),
        ("DependsOnChunks", "test_the_fit_does_not_depend_on_the_chunks", "Not equal to tolerance"),
        ("KeepsATuple", "test_its_settings_and_state_survive_being_stored", "reads back as"),
    ],
)
def test_the_contract_catches_a_wrong_op(outside, op, check, expected):
    contract = OpContract()
    contract.op = getattr(outside, op)
    with pytest.raises((AssertionError, IndexError), match=expected):
        getattr(contract, check)()


def test_only_the_ops_that_are_named_are_imported_and_none_needs_a_data_library():
    program = """
import sys
from shardline.spec.features import FeatureSettings
FeatureSettings(columns={"x": ["log1p", {"hash": 3}]})
print(*sys.modules)
FeatureSettings.model_json_schema()
import shardline.plugins.ops
print(*sys.modules)
"""
    output = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    after_loading, after_describing = (set(line.split()) for line in output.splitlines())
    op_modules = {op.__module__ for op in INSTALLED_OPS.values()}
    assert after_loading & op_modules == {"shardline.ops.log1p", "shardline.ops.hash"}
    assert op_modules <= after_describing
    assert after_describing.isdisjoint({"numpy", "pyarrow"})


VALUES = [
    *(None, {}, [], True, 5, 5.0, 0.5, "5", " 1_0 ", "1e1", "mean", "hour"),
    *([1, 2], ["1", "2.5"], [None, 3], ["a", 2024], ["a", True, "c"], ["year", "hour"], ["day", 12]),
]


def test_the_schema_defines_the_ops_once():
    schema = json.dumps(Pipeline.model_json_schema())
    assert schema.count('"bucketize": {') == 1
    assert schema.count('"#/$defs/Op"') == 4


def test_the_schema_accepts_every_chain_that_loads():
    schema = validator()
    loaded = set()
    for name, op in INSTALLED_OPS.items():
        required = {"of": ["a", "b"]} if "of" in op.model_fields else {}
        long_forms = [required | {key: value} for key in op.model_fields for value in VALUES]
        for written in [name, *({name: settings} for settings in [*VALUES, *long_forms])]:
            for features in ({"columns": {"x": written}}, {"add": {"x": [written, "zscore"]}}):
                try:
                    FeatureSettings(**features)
                except ValidationError:
                    continue
                loaded.add(name)
                assert schema.is_valid(features), features
    assert loaded == set(INSTALLED_OPS)
    assert schema.is_valid({"columns": {"x": None, "y": []}})


@pytest.mark.parametrize(
    "written",
    [
        "zcore",
        "hash",
        {"zscore": 1},
        {"hash": 0},
        {"hash": "many"},
        {"vocabulary": {"topk": 1}},
        {"clip": [1, 2, 3]},
        {"calendar": "week"},
        {"log1p": None, "zscore": None},
    ],
)
def test_the_schema_refuses_a_wrong_op(written):
    with pytest.raises(ValidationError):
        FeatureSettings(columns={"x": [written]})
    assert not validator().is_valid({"columns": {"x": [written]}})
