"""An ONNX model with the features inside, in standard operators only."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from shardline.errors import ShardlineError
from shardline.export.base import BatchFormat, Scorer, serves_float32
from shardline.lazy import np
from shardline.models.offers import OnnxGraph
from shardline.tasks.base import Task, task_of
from shardline.version import __version__

if TYPE_CHECKING:
    import pyarrow as pa
    from onnx import ValueInfoProto

    from shardline.features.plan import Plan
    from shardline.tensors.backends.arrow import Array
    from shardline.tensors.backends.onnx import Builder, Name


_LOG_ERRORS_ONLY = 3
_THREAD_FOR_EACH_CORE = 0


class Onnx(BatchFormat):
    name = "onnx"
    path = "model.onnx"
    needs = OnnxGraph
    takes_raw_rows = True

    def check_plan(self, plan: Plan) -> None:
        from shardline.features import design

        design.check_onnx(plan)

    def write(self, predictor: OnnxGraph, plan: Plan, path: Path) -> None:
        import onnx

        from shardline.tensors.backends.onnx import model_of

        model = model_of(_graph(predictor, plan), producer_name="shardline", producer_version=__version__)
        try:
            onnx.checker.check_model(model)  # tf2onnx passes on what it cannot convert, and raises nothing.
        except onnx.checker.ValidationError as error:
            raise ShardlineError(f"the model does not convert to standard ONNX: {error}") from None
        onnx.save(model, path)

    def load(self, path: Path) -> Scorer:
        return self.load_with_threads(path, _THREAD_FOR_EACH_CORE)

    def load_with_threads(self, path: Path, threads: int) -> Scorer:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = _LOG_ERRORS_ONLY
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        names = [output.name for output in session.get_outputs()]
        return lambda tensors: dict(zip(names, session.run(names, dict(tensors)), strict=True))

    def text_array(self, texts: pa.Array) -> Array:
        """ONNX Runtime copies C strings several times as fast as it converts Python's."""
        from shardline.compute.c_strings import as_c_strings

        c_strings = as_c_strings(texts)
        return texts.to_numpy(zero_copy_only=False) if c_strings is None else c_strings


def add_outputs(builder: Builder, task: Task, scores: Name) -> list[ValueInfoProto]:
    """Add the nodes that turn float32 scores into the task's outputs. Returns the graph's outputs."""
    from onnx import helper

    from shardline.tasks.backends.onnx import OnnxOps, OnnxTensor

    served = task.serve(OnnxOps(builder), OnnxTensor(builder, scores, "float32"))
    declared = []
    for output in task.outputs:
        builder.node("Identity", served[output.name].name, output=output.name)
        dtype = np.dtype(object if output.dtype == "string" else output.dtype)
        element_type = helper.np_dtype_to_tensor_dtype(dtype)
        declared.append(helper.make_tensor_value_info(output.name, element_type, ["batch", *output.shape]))
    return declared


def _graph(predictor: OnnxGraph, plan: Plan) -> Any:
    """The features, then the model, then the task's outputs."""
    from onnx import TensorProto, helper

    from shardline.tensors.backends.onnx import OPSETS, Builder
    from shardline.tensors.stacking import stacked

    task = task_of(plan.label)
    builder = Builder()
    features = builder.build(stacked(plan.serving.outputs.values(), plan.inputs))
    (scores,) = builder.splice(predictor.to_onnx(OPSETS[0].version), "network", features)
    if serves_float32(task):
        scores = builder.cast(scores, "float32")
    outputs = add_outputs(builder, task, scores)

    types = {"string": TensorProto.STRING, "float64": TensorProto.DOUBLE}
    inputs = [helper.make_tensor_value_info(raw.name, types[raw.dtype], ["batch", *raw.shape]) for raw in plan.inputs]
    return helper.make_graph(builder.nodes, "model", inputs, outputs, builder.initializers)
