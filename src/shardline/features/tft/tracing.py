"""Finding out, without data, how a `preprocessing_fn` wants its columns and which it needs.

tensorflow-transform documents neither `impl_helper` nor `graph_tools`, so pyproject.toml bounds its version. Its
`get_transform_input_columns` traces the whole function for each question, and gives no output's type.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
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
    """The number of buckets of each output that is a hash."""
    notices: list[str]

    @property
    def served(self) -> list[str]:
        """The columns that an exported model must be given."""
        needed = {column for columns in self.needs.values() for column in columns}
        return [name for name in self.columns if name in needed]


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
    file = settings.module or ""
    function = usercode.load(file, text, "preprocessing_fn", KEY)
    errors = []
    for columns in _candidates(settings, schema, nullable):
        try:
            with usercode.blaming(file, KEY):
                return _trace(function, columns, label, settings.exclude)
        except SettingError as error:
            errors.append(error)
    raise errors[0]


def _candidates(settings: FeatureSettings, schema: pa.Schema, nullable: Collection[str]) -> Iterator[dict[str, Column]]:
    """All usable columns, in the forms of each convention."""
    raw_inputs = []
    for field in schema:
        layout = inputs.describe(field.type)
        if layout is None:
            continue
        input = layout.as_input(field.name, name="", as_text=layout.element == "text")
        if input.padded:
            input = input.model_copy(update={"shape": (settings.max_list_length,)})
        raw_inputs.append(input)

    for complete_form, nullable_form in _CONVENTIONS:
        columns = {}
        for input in raw_inputs:
            usual_form = nullable_form if input.column in nullable else complete_form
            columns[input.column] = Column(input, settings.module_inputs.get(input.column, usual_form))
        yield columns


def _trace(function: Any, columns: dict[str, Column], label: str, exclude: Collection[str]) -> Traced:
    asked: set[str] = set()

    def watched(tensors: Any) -> dict[str, Any]:
        outputs = function(_Watched(tensors, asked))
        if not isinstance(outputs, dict):
            raise SettingError(KEY, f"preprocessing_fn must return a dict, not {type(outputs).__name__}")
        return dict(outputs)

    specs = {name: column.type_spec for name, column in columns.items()}
    graph, graph_inputs, outputs = impl_helper.trace_preprocessing_function(watched, specs, use_tf_compat_v1=False)
    sources = {}
    for name, output in outputs.items():
        sources[name] = set(graph_tools.get_dependent_inputs(graph, graph_inputs, {name: output}))
    needs, notices = _choose_features(outputs, sources, label, exclude)
    if not any(needs.values()):
        raise SettingError(KEY, "preprocessing_fn gives no feature")

    hash_buckets = {}
    for name in needs:
        buckets = _hash_buckets(outputs[name])
        if buckets:
            hash_buckets[name] = buckets
    used = asked.union(tft.get_analyze_input_columns(watched, specs), *sources.values())
    used_columns = {name: column for name, column in columns.items() if name in used}
    return Traced(function, used_columns, needs, hash_buckets, notices)


def _choose_features(
    outputs: Mapping[str, Any], sources: Mapping[str, set[str]], label: str, exclude: Collection[str]
) -> tuple[dict[str, set[str]], list[str]]:
    """The outputs that become features, each with the columns that it comes from, and notices of the others."""
    needs = {}
    notices = []
    for name, output in outputs.items():
        excluded = sources[name].intersection(exclude)
        if name == label:
            continue
        if label in sources[name]:
            notices.append(f"left out the module's {name!r}: it is computed from the label")
        elif name in exclude:
            continue
        elif excluded:
            notices.append(f"left out the module's {name!r}: it is computed from {min(excluded)!r}, which is excluded")
        elif output.dtype == tf.string:
            notices.append(f"left out the module's {name!r}: it is text, which a model cannot take")
        else:
            needs[name] = sources[name]
    return needs, notices


def _hash_buckets(output: Any) -> int | None:
    """The number of buckets, if the output is a hash. tensorflow-transform records the range of all other ids."""
    if isinstance(output, tf.RaggedTensor):
        output = output.flat_values
    elif isinstance(output, tf.SparseTensor):
        output = output.values
    op = output.op
    while op.type in _RESHAPING:
        op = op.inputs[0].op
    return int(op.get_attr("num_buckets")) if op.type.startswith("StringToHashBucket") else None
