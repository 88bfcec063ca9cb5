"""The Open Inference Protocol, by hand and through its makers' clients."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import cli
from support.programs import python_with

INFER = "/v2/models/churn/infer"


@pytest.fixture(scope="module")
def sample(two_nights):
    return json.loads((two_nights.models / "2/sample_request_v2.json").read_text())


@pytest.fixture(scope="module")
def bare(two_nights):
    """What ONNX Runtime alone answers to the sample request."""
    return cli.served(two_nights.models / "2", "onnx", two_nights.models / "2/sample_request.json")


def as_inputs(rows):
    return [
        {"name": name, "shape": [len(rows)], "datatype": "BYTES", "data": [row[name] for row in rows]}
        for name in rows[0]
    ]


def outputs_of(reply):
    assert reply.status == 200, reply.body
    return {output["name"]: np.reshape(output["data"], output["shape"]).tolist() for output in reply.json["outputs"]}


def as_outputs(predictions):
    return {name: [prediction[name] for prediction in predictions] for name in predictions[0]}


def with_first_input(sample, **changes):
    first, *others = sample["inputs"]
    return {"inputs": [first | changes, *others]}


def test_the_published_sample_request_gets_the_exports_own_answer(server, sample, bare):
    reply = server.ask(INFER, sample | {"id": "17"})
    assert outputs_of(reply) == bare
    assert (reply.json["model_name"], reply.json["model_version"], reply.json["id"]) == ("churn", "2", "17")
    assert outputs_of(server.ask("/v2/models/churn/versions/2/infer", sample)) == bare


def test_null_is_a_missing_value_in_the_exports_tensors(server, sample, bare):
    """The sample's second row has no values."""
    inputs = [input | {"data": [input["data"][0], None]} for input in sample["inputs"]]
    assert outputs_of(server.ask(INFER, {"inputs": inputs})) == bare


def test_the_sources_columns_are_derived_and_joined(server, rows, predicted):
    assert outputs_of(server.ask(INFER, {"inputs": as_inputs(rows[:200])})) == as_outputs(predicted["2"][:200])


def test_a_parameter_says_that_inputs_are_the_sources_columns(server, sample):
    """Only in the export's tensors does 1e308 stand for a missing number."""
    reply = server.ask(INFER, sample | {"parameters": {"source_columns": True}})
    assert (reply.status, reply.json["row"], reply.json["column"]) == (400, 1, "age")


def test_another_model_or_version_is_not_found(server, sample):
    assert server.ask("/v2/models/chrun/infer", sample).json["error"] == "unknown model 'chrun'; did you mean 'churn'?"
    for path in ("chrun", "chrun/ready", "churn/versions/1", "churn/versions/1/ready"):
        assert server.ask(f"/v2/models/{path}").status == 404
    assert server.ask("/v2/models/churn/versions/1/infer", sample).status == 404


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ({"data": [1]}, "column 'age': its shape is [2], but it has 1 values"),
        ({"data": [1, "2"]}, "row 1, column 'age': its datatype is FP64"),
        ({"data": [1, float("nan")]}, "row 1, column 'age': NaN"),
        ({"data": [1, 10**400]}, "row 1, column 'age': the number is too large"),
        ({"data": [1e308, -(10**400)]}, "row 1, column 'age': the number is too large"),
        ({"data": None}, "column 'age': it needs a list"),
        ({"shape": [2, 2], "data": [[1, 2], [3, 4]]}, "column 'age': its shape is [2, 2], but the model takes [-1]"),
        ({"shape": [3], "data": [1, 2, 3]}, "but that of 'age' is [3]"),
        ({"shape": [-2]}, "wrong form"),
        ({"datatype": "FP65"}, "column 'age': unknown datatype"),
        ({"name": "region"}, "column 'region': it is given twice"),
        ({"parameters": {"binary_data_size": 16}}, "declare 16 bytes"),
    ],
)
def test_a_bad_input_is_refused_by_its_name(server, sample, changes, problem):
    reply = server.ask(INFER, with_first_input(sample, **changes))
    assert reply.status == 400
    assert problem in reply.json["error"]


def test_a_bad_output_or_header_is_refused(server, sample):
    assert "unknown output" in server.ask(INFER, sample | {"outputs": [{"name": "score"}]}).json["error"]
    for length in ("x", "-1", "99999", "9" * 5000):
        assert server.ask(INFER, sample, {"Inference-Header-Content-Length": length}).status == 400


_items = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3)
_tensors = st.fixed_dictionaries(
    {},
    optional={
        "name": st.sampled_from(["plan", "joined", "other"]),
        "shape": st.lists(st.sampled_from([0, 1, 2, 2**31]), max_size=3),
        "datatype": st.sampled_from(["BYTES", "BOOL", "INT64", "FP16", "FP64"]),
        "data": st.lists(_items | st.lists(_items, max_size=2), min_size=2, max_size=2),
    },
)


@settings(max_examples=200)
@given(changes=_tensors, binary=st.none() | st.binary(max_size=4) | st.binary(min_size=16, max_size=16))
def test_any_tensor_gets_predictions_or_a_refusal(server, sample, changes, binary):
    sizes = {} if binary is None else {"parameters": {"binary_data_size": len(binary)}}
    text = json.dumps(with_first_input(sample, **changes, **sizes)).encode()
    reply = server.ask(INFER, text + (binary or b""), {"Inference-Header-Content-Length": len(text)})
    assert reply.status in (200, 400), server.output


def test_the_clients_of_triton_and_kserve_get_the_same_answers(server, two_nights, bare, rows, predicted):
    python = python_with("tritonclient[http]==2.76.0", "kserve==0.21.0")
    whole = [index for index, row in enumerate(rows[:20]) if None not in row.values()]
    request = {
        "address": f"127.0.0.1:{server.port}",
        "sample": json.loads((two_nights.models / "2/sample_request_v2.json").read_text()),
        "rows": [rows[index] for index in whole],
    }
    command = [python, "-P", Path(cli.__file__).with_name("inference_clients.py")]
    environment = os.environ | {"no_proxy": "*"}
    done = subprocess.run(command, input=json.dumps(request), capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)

    assert seen["health"] == [True] * 7
    assert seen["other model is ready"] == [False, False]
    assert seen["server"]["extensions"] == ["binary_tensor_data"]
    tensors = [(input["name"], input["datatype"], [-1]) for input in request["sample"]["inputs"]]
    assert [(input["name"], input["datatype"], input["shape"]) for input in seen["model"]["inputs"]] == tensors
    assert seen["sample"] == [bare] * 4
    assert seen["rows"] == [as_outputs([predicted["2"][index] for index in whole])] * 4
    assert seen["only label"] == ["label"]
    assert "row 0, column 'joined'" in seen["error"]
