"""Core ML, GGUF and TensorRT's ONNX, against the framework that holds the network."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from gguf import GGUFReader
from support import models, networks

import shardline
from shardline.errors import InputError
from shardline.export.formats.tensorrt_onnx import unsupported_operators
from shardline.export.parity import TOLERANCE

FORMATS = ["coreml", "gguf", "tensorrt_onnx"]
MINIMAL = {"name": "n", "source": "a.csv", "label": "y"}

CASES = [
    ("tabm", "tensorflow", "quantile", "mixed"),
    pytest.param(("linear", "tensorflow", "regression", "mixed"), marks=pytest.mark.slow),
    pytest.param(("mlp", "tensorflow", "multiclass", "wide"), marks=pytest.mark.slow),
    pytest.param(("tabm", "tensorflow", "ranking", "ids"), marks=pytest.mark.slow),
    pytest.param(("linear", "torch", "binary", "numbers"), marks=pytest.mark.slow),
    pytest.param(("mlp", "torch", "multilabel", "mixed"), marks=pytest.mark.slow),
    pytest.param(("tabm", "torch", "binary", "mixed"), marks=pytest.mark.slow),
]

RECURRENT = """
import keras

def build(spec):
    inputs = {field.name: keras.Input(field.shape, dtype=field.dtype, name=field.name) for field in spec.features}
    steps = keras.ops.expand_dims(inputs["size"], -1)
    return keras.Model(inputs, keras.layers.Dense(spec.outputs)(keras.layers.SimpleRNN(2)(steps)))
"""


@pytest.fixture(scope="module", params=CASES, ids="-".join)
def written(request, child, tmp_path_factory):
    return child(networks.write, tmp_path_factory.mktemp("network"), FORMATS, *request.param)


@pytest.fixture(scope="module")
def ggml(tmp_path_factory):
    return networks.build_ggml_example(tmp_path_factory.mktemp("ggml"))


@pytest.mark.parametrize("format", FORMATS)
def test_the_file_gives_what_the_framework_gives(written, format):
    file = written[format]
    assert file.expected.std(axis=0).min() > 100 * TOLERANCE
    np.testing.assert_allclose(file.scores, file.expected, rtol=TOLERANCE, atol=TOLERANCE)


def test_ggml_runs_the_gguf_file_alone(written, ggml):
    file = written["gguf"]
    scores = networks.run_in_ggml(ggml, file.path, file.features)
    np.testing.assert_allclose(scores, file.expected, rtol=TOLERANCE, atol=TOLERANCE)


def test_tensorrts_file_takes_the_features_by_name_in_batches_of_any_size(written):
    file = written["tensorrt_onnx"]
    model = onnx.load(file.path)
    onnx.checker.check_model(model, full_check=True)
    assert [input.name for input in model.graph.input] == list(file.features)
    assert {input.type.tensor_type.shape.dim[0].dim_param for input in model.graph.input} == {"batch"}


def test_tensorrts_file_has_constant_axes_where_its_parser_demands_them(written):
    graph = onnx.load(written["tensorrt_onnx"].path).graph
    constants = {tensor.name for tensor in graph.initializer}
    constants |= {node.output[0] for node in graph.node if node.op_type == "Constant"}
    for node in graph.node:
        formal_inputs = onnx.defs.get_schema(node.op_type).inputs
        axes = {name for name, formal in zip(node.input, formal_inputs, strict=False) if formal.name == "axes"}
        assert axes <= constants | {""}, node.name


@pytest.mark.slow
def test_a_run_records_what_ran_each_file_and_the_files_describe_the_label(child, shared):
    train = {"model": "mlp", "hidden": [16], **models.SMALL_NETWORK}
    run = child(models.run, models.pipeline(shared, train=train, export=FORMATS))
    parity = json.loads(Path(run.model, "model.json").read_text())["parity"]
    assert list(parity["largest_difference"]) == [*FORMATS, "onnx"]
    assert "not in TensorRT" in parity["stand_ins"]["tensorrt_onnx"]
    assert ("coreml" in parity["stand_ins"]) == (sys.platform != "darwin")
    assert "onnx" not in parity["stand_ins"]

    assert GGUFReader(Path(run.model, "model.gguf")).fields["shardline.label.names"].contents() == ["no", "yes"]
    package = child(networks.describe_package, Path(run.model, "model.mlpackage"))
    assert package["rows"] == dict.fromkeys(["mass_in_kg", "mass_in_kg_missing", "carrier", "marks", "size"], (1, 1024))
    assert package["outputs"] == ["probabilities"]
    assert json.loads(package["metadata"]["shardline.label.names"]) == ["no", "yes"]
    assert not package["has_float16"]


@pytest.mark.slow
def test_litert_holds_a_linear_model_with_a_tensor_of_ids(child, tmp_path):
    file = child(networks.write, tmp_path, ["tflite"], "linear", "tensorflow", "regression", "mixed")["tflite"]
    np.testing.assert_allclose(file.scores, file.expected, rtol=TOLERANCE, atol=TOLERANCE)


def test_core_ml_loads_no_second_framework():
    """With both in one process, PyTorch's export to ONNX ends in a segmentation fault."""
    program = "import sys, shardline.export.formats.coreml as it; it.import_coremltools(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert {"coremltools", "tensorflow", "torch"}.intersection(loaded) == {"coremltools"}


def test_the_ggml_example_refuses_a_row_that_is_cut_short(child, ggml, tmp_path):
    file = child(networks.write, tmp_path, ["gguf"], "linear", "tensorflow", "binary", "mixed")["gguf"]
    done = subprocess.run([ggml, file.path], input="1 2.5", capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (2, "expected a number for: add_0\n")


@pytest.mark.parametrize("format", FORMATS)
def test_trees_are_refused_when_the_file_is_loaded(format):
    with pytest.raises(InputError, match=f"{format} comes from .*(network|mlp)"):
        shardline.load(MINIMAL | {"train": {"model": "gbdt"}, "export": format})


@pytest.mark.parametrize("format", ["coreml", "gguf"])
def test_a_network_of_ones_own_is_refused_with_those_that_would_do(format):
    own = f"{Path(models.__file__).with_name('nested_layers.py')}:build"
    with pytest.raises(InputError, match=f"{format} comes from linear or mlp or tabm"):
        shardline.load(MINIMAL | {"train": {"model": own}, "export": format})


@pytest.mark.slow
def test_a_layer_that_tensorrt_may_lack_is_refused_before_training(child, tmp_path):
    (tmp_path / "mine.py").write_text(RECURRENT)
    pipeline = models.pipeline(tmp_path, train={"model": f"{tmp_path}/mine.py:build"}, export="tensorrt_onnx")
    with pytest.raises(InputError, match="operators that TensorRT is not known to take: .*Loop"):
        child(models.run, pipeline, "train")


def test_an_operator_is_refused_for_a_type_that_tensorrt_lacks():
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 18, "ai.onnx.ml": 2]>
        network (float[batch] x) => (float[batch] y) {
            wide = Cast<to = 11>(x)
            root = Sqrt(wide)
            y = ai.onnx.ml.Scaler<scale = [2.0], offset = [0.0]>(root)
        }
    """)
    assert unsupported_operators(model) == ["Scaler", "Sqrt of double"]
