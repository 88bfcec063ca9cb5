"""An ONNX model with the features inside, in standard operators only."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper

from shardline.errors import ShardlineError
from shardline.export.formats import Scorer
from shardline.export.networks import Network
from shardline.features.plan import Plan
from shardline.tensors.backends.onnx import IR_VERSION, OPSETS, Builder
from shardline.version import __version__


def write(plan: Plan, network: Network, path: Path) -> None:
    builder, label = Builder(), plan.label
    features = builder.build(list(plan.serving.outputs.values()))
    (scores,) = builder.splice(network.to_onnx(OPSETS[0].version), "network", features)

    if label.task == "regression":
        # In float64, because float32 is too coarse for a label whose mean is far larger than its spread.
        standard = builder.cast(builder.node("Squeeze", scores, builder.tensor([1])), "float64")
        scaled = builder.multiply(standard, builder.constant(label.std))
        builder.node("Add", scaled, builder.constant(label.mean), output="value")
        outputs = [helper.make_tensor_value_info("value", TensorProto.DOUBLE, ["batch"])]
    else:
        builder.node("Identity", scores, output="probabilities")
        best = builder.node("ArgMax", scores, axis=1, keepdims=0)
        builder.node("Gather", builder.tensor(np.array(label.classes, object)), best, output="label")
        outputs = [
            helper.make_tensor_value_info("probabilities", TensorProto.FLOAT, ["batch", len(label.classes)]),
            helper.make_tensor_value_info("label", TensorProto.STRING, ["batch"]),
        ]
    types = {"string": TensorProto.STRING, "float64": TensorProto.DOUBLE}
    inputs = [helper.make_tensor_value_info(i.name, types[i.dtype], ["batch", *i.shape]) for i in plan.inputs]
    model = helper.make_model(
        helper.make_graph(builder.nodes, "model", inputs, outputs, builder.initializers),
        opset_imports=OPSETS,
        ir_version=IR_VERSION,
        producer_name="shardline",
        producer_version=__version__,
    )
    try:
        onnx.checker.check_model(model)  # tf2onnx passes on what it cannot convert, and raises nothing.
    except onnx.checker.ValidationError as error:
        raise ShardlineError(f"the network does not convert to standard ONNX: {error}") from None
    onnx.save(model, path)


def load(path: Path) -> Scorer:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda tensors: dict(zip(names, session.run(names, dict(tensors)), strict=True))
