"""Scoring with mleap-runtime, whose jars must be on CLASSPATH."""

from functools import partial
from pathlib import Path
from typing import Any

import jpype
import numpy as np

from shardline.errors import InputError
from shardline.export.base import Scorer, Tensors
from shardline.export.jvm import columns_of, start_jvm
from shardline.tensors.backends.arrow import Array


def start() -> None:
    start_jvm("mleap")
    try:
        _runtime_class("javadsl.ContextBuilder")().createMleapContext()
    except (TypeError, jpype.JException) as error:  # JPype raises the first for a class that it does not find.
        raise InputError(
            f"`export: mleap` needs the jars of mleap-runtime and of its dependencies ({error}): copy them into "
            "a folder as docs/guides/jvm.md shows, and set CLASSPATH to 'FOLDER/*'"
        ) from None


def load(path: Path) -> Scorer:
    start()
    context = _runtime_class("javadsl.ContextBuilder")().createMleapContext()
    bundle = _runtime_class("javadsl.BundleBuilder")().load(jpype.JClass("java.io.File")(str(path)), context)
    pipeline = bundle.root()
    row_transformer = _runtime_class("frame.RowTransformer").apply(pipeline.inputSchema())
    return partial(_score, pipeline.transform(row_transformer).get())


def _score(transformer: Any, tensors: Tensors) -> dict[str, Array]:
    builder = _runtime_class("javadsl.LeapFrameBuilder")()
    columns = columns_of(tensors)
    inputs = _names(transformer.inputSchema())
    results = []
    for values in zip(*(columns[name] for name in inputs), strict=True):
        row = builder.createRowFromIterable(jpype.JClass("java.util.ArrayList")(values))
        results.append(transformer.transform(row))

    outputs = {}
    for place, name in enumerate(_names(transformer.outputSchema())):
        if name not in inputs and not name.startswith("_"):
            outputs[name] = np.array([_in_python(result.getRaw(place)) for result in results])
    if "probabilities" in outputs:  # They are float32, for which MLeap's vectors have no type.
        outputs["probabilities"] = outputs["probabilities"].astype(np.float32)
    return outputs


def _names(schema: Any) -> list[str]:
    return [field.name() for field in _runtime_class("javadsl.LeapFrameSupport")().getFields(schema)]


def _in_python(value: Any) -> Any:
    if isinstance(value, jpype.JClass("ml.combust.mleap.tensor.Tensor")):
        return list(value.toArray())
    return value if isinstance(value, str) else float(value)


def _runtime_class(name: str) -> Any:
    return jpype.JClass(f"ml.combust.mleap.runtime.{name}")
