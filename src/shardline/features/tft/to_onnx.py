"""Converting a wrapped `transform_fn` to ONNX, and proving the result.

tf2onnx copies an op that it cannot convert into the model and raises nothing, so nothing here trusts it.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import tensorflow as tf
from tf2onnx import convert, tf_loader

from shardline.features.module import ONNX, SAVED_MODEL
from shardline.features.schema import Field
from shardline.tensors.backends.arrow import Array
from shardline.tensors.backends.onnx import IR_VERSION, OPSETS

_FLOATS = (onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE)


def to_onnx(folder: Path, fields: Sequence[Field], sample: Sequence[Array]) -> str | None:
    """Write the ONNX model beside the SavedModel in `folder`, or return what is in the way."""
    try:
        model = _convert(str(folder / SAVED_MODEL))
    except Exception as error:  # tf2onnx raises whatever its handlers happen to hit.
        return f"tf2onnx failed with {type(error).__name__}: {str(error)[:300]}"
    versions = {opset.domain: opset.version for opset in OPSETS}
    for node in model.graph.node:
        if node.domain not in versions or not onnx.defs.has(node.op_type, versions[node.domain], node.domain):
            return f"ONNX has no {node.op_type} ({node.name.rpartition('PartitionedCall/')[2]})"

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    try:
        session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        fed = {input.name for input in session.get_inputs()}
        found = session.run(None, {name: arg for n, arg in enumerate(sample) if (name := f"feature_{n}") in fed})
    except Exception as error:  # Its error classes share no base.
        return f"ONNX Runtime refuses the converted model: {str(error)[:300]}"
    expected = tf.saved_model.load(str(folder / SAVED_MODEL)).apply(*sample)
    for field, ours, theirs in zip(fields, found, expected, strict=True):
        if ours.shape != theirs.shape or not np.allclose(ours, theirs, 1e-5 * (field.dtype == "float32"), 1e-5):
            return f"{field.name!r} comes out differently there"
    onnx.save(model, folder / ONNX)
    return None


def _convert(path: str) -> onnx.ModelProto:
    # tf2onnx's public functions drop the contents of lookup tables; its command line takes this route.
    graph, fed, results, tables, names = tf_loader.from_saved_model(
        path, None, None, return_initialized_tables=True, return_tensors_to_rename=True
    )
    with tf.device("/cpu:0"):
        model, _ = convert._convert_common(
            graph,
            name="module",
            opset=OPSETS[0].version,
            extra_opset=list(OPSETS[1:]),
            input_names=fed,
            output_names=sorted(results, key=lambda result: names[result]),
            initialized_tables=tables,
            tensors_to_rename=names,
            custom_rewriter=[_rewrite_text_comparisons, _keep_selections],
            continue_on_error=True,
        )
    model.ir_version = IR_VERSION
    return model


def _keep_selections(graph: Any, nodes: list[Any]) -> list[Any]:
    """tf2onnx would turn `where` into a weighted sum, through which a NaN on the other side leaks."""
    for node in nodes:
        if node.type in ("Select", "SelectV2") and graph.get_dtype(node.output[0]) in _FLOATS:
            node.set_attr("handles_nan", True)
    return nodes


def _rewrite_text_comparisons(graph: Any, nodes: list[Any]) -> list[Any]:
    """tf2onnx would parse both sides as integers. Comparing with one constant is a lookup."""
    for node in list(nodes):
        if node.type not in ("Equal", "NotEqual") or graph.get_dtype(node.input[0]) != onnx.TensorProto.STRING:
            continue
        for side in (1, 0):
            constant = node.inputs[side]
            if constant.is_const() and not (value := constant.get_tensor_value(as_list=False)).ndim:
                match = int(node.type == "Equal")
                table = {"keys_strings": [value.item()], "values_int64s": [match], "default_int64": 1 - match}
                types, shapes = [onnx.TensorProto.INT64], node.output_shapes
                found = graph.make_node(
                    "LabelEncoder", [node.input[1 - side]], table, domain="ai.onnx.ml", dtypes=types, shapes=shapes
                )
                result = graph.make_node("Cast", found.output, {"to": onnx.TensorProto.BOOL})
                graph.replace_all_inputs(node.output[0], result.output[0])
                graph.remove_node(node.name)
                break
    return list(graph.get_nodes())
