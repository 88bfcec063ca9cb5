"""Two ways to get the scores from a written package. Each takes the features in order."""

from pathlib import Path
from typing import Any

import coremltools as ct
import numpy as np
from coremltools.converters.mil.frontend.milproto.load import load as load_program
from coremltools.converters.mil.mil import Function

from shardline.export.formats.coreml.program import MOST_ROWS, TARGET, mb
from shardline.tensors.backends.arrow import Array

_DataType = ct.proto.FeatureTypes_pb2.ArrayFeatureType
_DTYPES = {_DataType.FLOAT32: np.float32, _DataType.INT32: np.int32}


def in_core_ml(path: Path, features: list[Array]) -> Array:
    """On the CPU, since the other units may round to float16."""
    model = ct.models.MLModel(str(path), compute_units=ct.ComputeUnit.CPU_ONLY)
    feeds = _feeds(model.get_spec(), features)
    scores = []
    for start in range(0, len(features[0]), MOST_ROWS):
        outputs = model.predict({name: values[start : start + MOST_ROWS] for name, values in feeds.items()})
        scores.extend(outputs.values())
    return np.concatenate(scores)


def by_value_inference(path: Path, features: list[Array]) -> Array:
    """Add the program's operations again, with constants for its inputs. coremltools then computes each result."""
    model = ct.models.MLModel(str(path), skip_model_load=True)
    spec = model.get_spec()
    main = load_program(spec, spec.specificationVersion, model.weights_dir).functions["main"]
    with Function({}, opset_version=TARGET):
        values = {name: mb.const(val=feed) for name, feed in _feeds(spec, features).items()}
        for operation in main.operations:
            results = _repeat(operation, values)
            values.update(zip([output.name for output in operation.outputs], results, strict=True))
    (scores,) = main.outputs
    return values[scores.name].val


def _feeds(spec: Any, features: list[Array]) -> dict[str, Array]:
    """Under the package's own names, which differ from the features' where MIL reserves the word."""
    feeds = {}
    for input, values in zip(spec.description.input, features, strict=True):
        array_type = input.type.multiArrayType
        feeds[input.name] = values.reshape(-1, array_type.shape[1]).astype(_DTYPES[array_type.dataType])
    return feeds


def _repeat(operation: Any, values: dict[str, Any]) -> list[Any]:
    """The results of the same operation on `values`."""
    if operation.op_type == "const":
        constant = operation.val.val
        # NumPy's reductions refuse its own booleans, which are what the loader gives.
        return [mb.const(val=bool(constant) if isinstance(constant, np.bool_) else constant)]
    if operation.op_type == "silu":  # It is the one that coremltools cannot compute.
        x = values[operation.x.name]
        return [mb.mul(x=x, y=mb.sigmoid(x=x))]

    arguments = {}
    for name, operand in operation.inputs.items():
        is_several = isinstance(operand, list | tuple)
        arguments[name] = [values[part.name] for part in operand] if is_several else values[operand.name]
    results = getattr(mb, operation.op_type)(**arguments)
    return list(results) if len(operation.outputs) > 1 else [results]
