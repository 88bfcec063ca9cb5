"""The network alone as ONNX, from which TensorRT builds an engine on the machine that will serve it.

An engine itself is tied to a platform, a GPU's architecture and TensorRT's version, so a training job cannot write one
for another machine. `model.onnx` will not do either: TensorRT has no strings and nothing of ai.onnx.ml, and
rounds float64 to float32.
"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from shardline.errors import SettingError
from shardline.export.base import ExportFormat, name_of_scores
from shardline.export.formats.onnx_model import Onnx
from shardline.models.offers import NeuralNetwork
from shardline.tasks.base import task_of
from shardline.version import __version__

if TYPE_CHECKING:
    from shardline.features.plan import Plan
    from shardline.tensors.backends.arrow import Array

_FLOAT = frozenset({"FLOAT", "FLOAT16", "BFLOAT16"})
_NUMBER = _FLOAT | {"INT32", "INT64"}
_ANY = _NUMBER | {"BOOL"}

# The operators of TensorRT 10's ONNX parser that a network of rows may need, by the types that they compute in.
# Those that it has only in part, such as the recurrent ones and control flow, are left out.
_OPERATORS_BY_TYPES = {
    _FLOAT: """
        AveragePool BatchNormalization Ceil Celu Clip Conv ConvTranspose Cos CumSum Einsum Elu Erf Exp Floor Gelu Gemm
        GlobalAveragePool GlobalMaxPool GroupNormalization HardSigmoid HardSwish InstanceNormalization IsInf
        LayerNormalization LeakyRelu Log LogSoftmax LpNormalization MatMul MaxPool Pow PRelu Reciprocal Round Selu
        Sigmoid Sin Softmax Softplus Softsign Sqrt Tanh
    """,
    _NUMBER: """
        Abs Add ArgMax ArgMin Div Equal Greater GreaterOrEqual IsNaN Less LessOrEqual Max Mean Min Mod Mul Neg Pad Range
        ReduceL1 ReduceL2 ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare Relu Sign
        Sub Sum TopK
    """,
    _ANY: """
        Cast CastLike Concat Constant ConstantOfShape Expand Flatten Gather GatherElements GatherND Identity OneHot
        Reshape Shape Size Slice Split Squeeze Tile Transpose Trilu Unsqueeze Where
    """,
    frozenset({"BOOL"}): "And Not Or Xor",
}
_TYPES = {operator: types for types, operators in _OPERATORS_BY_TYPES.items() for operator in operators.split()}


class TensorRtOnnx(ExportFormat):
    name = "tensorrt_onnx"
    path = "model.tensorrt.onnx"
    needs = NeuralNetwork
    records_structure = True
    stand_in = "ONNX Runtime, and not in TensorRT: build the engine where it will run"

    def write(self, predictor: NeuralNetwork, plan: Plan, path: Path) -> None:
        import onnx

        from shardline.tensors.backends.onnx import model_of

        model = model_of(_graph(predictor), producer_name="shardline", producer_version=__version__)
        unsupported = unsupported_operators(model)
        if unsupported:
            problem = f"the network has operators that TensorRT is not known to take: {', '.join(unsupported)}"
            raise SettingError(("export",), f"{problem}; change those layers, or leave out {self.name}")
        onnx.checker.check_model(model)
        onnx.save(model, path)

    def score(self, path: Path, blank: NeuralNetwork, features: list[Array]) -> Array:
        outputs = Onnx().load(path)(blank.spec.named(features))
        (scores,) = outputs.values()
        return scores


def unsupported_operators(model: Any) -> list[str]:
    """Those of an ONNX model that TensorRT lacks, or lacks for the type of their first input."""
    from onnx import TensorProto, shape_inference

    graph = shape_inference.infer_shapes(model).graph
    types = {value.name: value.type.tensor_type.elem_type for value in [*graph.input, *graph.value_info]}
    types |= {constant.name: constant.data_type for constant in graph.initializer}
    unsupported = set()
    for node in graph.node:
        if node.domain or node.op_type not in _TYPES:
            unsupported.add(node.op_type)
        elif node.input and node.input[0] in types:
            type_name = TensorProto.DataType.Name(types[node.input[0]])
            if type_name not in _TYPES[node.op_type]:
                unsupported.add(f"{node.op_type} of {type_name.lower()}")
    return sorted(unsupported)


def _graph(predictor: NeuralNetwork) -> Any:
    """From the features by name to the scores."""
    from onnx import TensorProto, helper

    from shardline.tasks.backends.onnx import OnnxTensor
    from shardline.tensors.backends.onnx import OPSETS, Builder

    spec = predictor.spec
    builder = Builder()
    named = {field.name: OnnxTensor(builder, field.name, field.dtype) for field in spec.features}
    features = [tensor.name for tensor in spec.in_order(named)]
    (scores,) = builder.splice(predictor.to_onnx(OPSETS[0].version), "network", features)
    output_name = name_of_scores(task_of(spec.label), named)
    builder.node("Identity", scores, output=output_name)

    types = {"float32": TensorProto.FLOAT, "int64": TensorProto.INT64}
    inputs = []
    for field in spec.features:
        inputs.append(helper.make_tensor_value_info(field.name, types[field.dtype], ["batch", *field.shape]))
    output = helper.make_tensor_value_info(output_name, TensorProto.FLOAT, ["batch", spec.outputs])
    return helper.make_graph(builder.nodes, "network", inputs, [output], builder.initializers)
