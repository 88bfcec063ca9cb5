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
from tf2onnx import optimizer, tf_loader, tfonnx

from shardline.features.module import ONNX, SAVED_MODEL
from shardline.tasks.label import Field
from shardline.tensors.backends.arrow import Array
from shardline.tensors.backends.onnx import IR_VERSION, OPSETS

_FLOATS = (onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE)
_TOLERANCE = 1e-5
_LONGEST_QUOTED_ERROR = 300
_LOG_ONLY_FATAL_ERRORS = 4


def to_onnx(folder: Path, fields: Sequence[Field], sample: Sequence[Array]) -> str | None:
    """Write the ONNX model beside the SavedModel in `folder`, or return what is in the way."""
    saved_model = str(folder / SAVED_MODEL)
    try:
        model = _convert(saved_model)
    except Exception as error:  # tf2onnx raises whatever its handlers happen to hit.
        return f"tf2onnx failed with {type(error).__name__}: {str(error)[:_LONGEST_QUOTED_ERROR]}"
    versions = {opset.domain: opset.version for opset in OPSETS}
    for node in model.graph.node:
        if node.domain not in versions or not onnx.defs.has(node.op_type, versions[node.domain], node.domain):
            _, _, name_in_module = node.name.rpartition("PartitionedCall/")
            return f"ONNX has no {node.op_type} ({name_in_module})"

    try:
        results = _run(model, sample)
    except Exception as error:  # ONNX Runtime's error classes share no base.
        return f"ONNX Runtime refuses the converted model: {str(error)[:_LONGEST_QUOTED_ERROR]}"
    expected_results = tf.saved_model.load(saved_model).apply(*sample)
    for field, result, expected in zip(fields, results, expected_results, strict=True):
        relative = _TOLERANCE if field.dtype == "float32" else 0
        if result.shape != expected.shape or not np.allclose(result, expected, rtol=relative, atol=_TOLERANCE):
            return f"{field.name!r} comes out differently there"
    onnx.save(model, folder / ONNX)
    return None


def _run(model: onnx.ModelProto, sample: Sequence[Array]) -> list[Array]:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _LOG_ONLY_FATAL_ERRORS
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    tensors = {f"feature_{index}": values for index, values in enumerate(sample)}
    return session.run(None, {input.name: tensors[input.name] for input in session.get_inputs()})


def _convert(saved_model: str) -> onnx.ModelProto:
    """Load, translate and optimize the graph. tf2onnx's `convert.from_*` would drop the contents of lookup tables."""
    graph_def, input_names, output_names, tables, signature_names = tf_loader.from_saved_model(
        saved_model, None, None, return_initialized_tables=True, return_tensors_to_rename=True
    )
    with tf.device("/cpu:0"), tf.Graph().as_default() as tf_graph:
        tf.import_graph_def(graph_def, name="")
        graph = tfonnx.process_tf_graph(
            tf_graph,
            opset=OPSETS[0].version,
            extra_opset=list(OPSETS[1:]),
            input_names=input_names,
            output_names=sorted(output_names, key=lambda name: signature_names[name]),
            initialized_tables=tables,
            tensors_to_rename=signature_names,
            custom_rewriter=[_rewrite_text_comparisons, _keep_selections],
            continue_on_error=True,
        )
        model = optimizer.optimize_graph(graph).make_model("converted from module")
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
        for constant_side, other_side in ((1, 0), (0, 1)):
            text = _scalar_constant(node.inputs[constant_side])
            if text is not None:
                _replace_with_lookup(graph, node, node.input[other_side], text)
                break
    return list(graph.get_nodes())


def _scalar_constant(node: Any) -> Any:
    """The node's value if it is one constant, else None."""
    if not node.is_const():
        return None
    value = node.get_tensor_value(as_list=False)
    return None if value.ndim else value.item()


def _replace_with_lookup(graph: Any, comparison: Any, tensor: str, text: Any) -> None:
    if_equal = 1 if comparison.type == "Equal" else 0
    table = {"keys_strings": [text], "values_int64s": [if_equal], "default_int64": 1 - if_equal}
    lookup = graph.make_node(
        "LabelEncoder",
        [tensor],
        table,
        domain="ai.onnx.ml",
        dtypes=[onnx.TensorProto.INT64],
        shapes=comparison.output_shapes,
    )
    result = graph.make_node("Cast", lookup.output, {"to": onnx.TensorProto.BOOL})
    graph.replace_all_inputs(comparison.output[0], result.output[0])
    graph.remove_node(comparison.name)
