"""Finding out, without data, how a `preprocessing_fn` wants its columns and which it needs."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import tensorflow as tf
import tensorflow_transform as tft
from tensorflow_transform import graph_tools, impl_helper

from shardline.compute import usercode
from shardline.errors import SettingError, unknown
from shardline.features.tft.columns import Column, Form
from shardline.spec.features import FeatureSettings
from shardline.tensors import inputs
from shardline.tensors.inputs import Input

KEY = ("features", "module")

# The form of a complete column, and that of one with missing values. The first two are how the tutorials of
# tensorflow-transform and the schemas that TFX infers have it.
_CONVENTIONS: tuple[tuple[Form, Form], ...] = (
    ("scalar", "sparse"),
    ("column", "sparse"),
    ("sparse", "sparse"),
    ("scalar", "scalar"),
    ("column", "column"),
)
_RESHAPING = {"Identity", "Squeeze", "Reshape", "ExpandDims", "Cast"}


@dataclass(frozen=True)
class Traced:
    function: Callable[[dict[str, Any]], dict[str, Any]]
    columns: dict[str, Column]
    """All that the function looks at."""
    needs: dict[str, set[str]]
    """The columns from which each output that is to be a feature is computed."""
    hash_buckets: dict[str, int]
    notices: list[str]

    @property
    def served(self) -> list[str]:
        return [name for name in self.columns if any(name in needed for needed in self.needs.values())]


class _Watched(dict[str, Any]):
    """Notes the columns that are asked for by name. One that is asked for must be there, used or not."""

    def __init__(self, tensors: dict[str, Any], asked: set[str]) -> None:
        super().__init__(tensors)
        self._asked = asked

    def __getitem__(self, name: str) -> Any:
        if name not in self:
            raise SettingError(KEY, f"preprocessing_fn asks for an {unknown('column', name, self)}")
        self._asked.add(name)
        return super().__getitem__(name)

    def copy(self) -> "_Watched":
        return _Watched(self, self._asked)


def trace(settings: FeatureSettings, text: str, schema: pa.Schema, label: str, nullable: Collection[str]) -> Traced:
    """Try each convention for the inputs in turn, and keep the first that the function accepts."""
    file, first_error = settings.module or "", None
    function = usercode.load(file, text, "preprocessing_fn", KEY)
    for columns in _candidates(settings, schema, nullable):
        try:
            with usercode.blaming(file, KEY):
                return _trace(function, columns, label, settings.exclude)
        except SettingError as error:
            first_error = first_error or error
    assert first_error
    raise first_error


def _candidates(settings: FeatureSettings, schema: pa.Schema, nullable: Collection[str]) -> Iterator[dict[str, Column]]:
    raw = {}
    for field in schema:
        if described := inputs.describe(field.type):
            element, shape, padded = described
            shape = (settings.max_list_length,) if padded else shape
            kind = "string" if element == "text" else "float64"
            raw[field.name] = Input(column=field.name, name="", dtype=kind, element=element, shape=shape, padded=padded)
    for forms in _CONVENTIONS:
        yield {
            name: Column(input, settings.module_inputs.get(name, forms[name in nullable]))
            for name, input in raw.items()
        }


def _trace(function: Any, columns: dict[str, Column], label: str, exclude: Collection[str]) -> Traced:
    asked: set[str] = set()

    def watched(tensors: Any) -> dict[str, Any]:
        outputs = function(_Watched(tensors, asked))
        if not isinstance(outputs, dict):
            raise SettingError(KEY, f"preprocessing_fn must return a dict, not {type(outputs).__name__}")
        return dict(outputs)

    specs = {name: column.type_spec for name, column in columns.items()}
    graph, fed, outputs = impl_helper.trace_preprocessing_function(watched, specs, use_tf_compat_v1=False)
    every = {name: set(graph_tools.get_dependent_inputs(graph, fed, {name: value})) for name, value in outputs.items()}
    needs, notices = {}, []
    for name, value in outputs.items():
        if label in every[name] or name == label:
            notices += [f"left out the module's {name!r}: it is computed from the label"] * (name != label)
        elif name in exclude:
            continue
        elif excluded := every[name].intersection(exclude):
            notices.append(f"left out the module's {name!r}: it is computed from {min(excluded)!r}, which is excluded")
        elif value.dtype == tf.string:
            notices.append(f"left out the module's {name!r}: it is text, which a model cannot take")
        else:
            needs[name] = every[name]
    if not any(needs.values()):
        raise SettingError(KEY, "preprocessing_fn gives no feature")
    used = asked.union(tft.get_analyze_input_columns(watched, specs), *every.values())
    hashed = {name: buckets for name in needs if (buckets := _hash_buckets(outputs[name]))}
    return Traced(function, {name: columns[name] for name in columns if name in used}, needs, hashed, notices)


def _hash_buckets(value: Any) -> int | None:
    """tensorflow-transform records the range of its ids, except for those that come of hashing."""
    op = getattr(value, "flat_values", getattr(value, "values", value)).op
    while op.type in _RESHAPING:
        op = op.inputs[0].op
    return int(op.get_attr("num_buckets")) if op.type.startswith("StringToHashBucket") else None
