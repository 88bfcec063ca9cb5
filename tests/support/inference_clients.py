"""Asks a server through tritonclient and KServe's client, in an environment that has nothing of Shardline's.

It reads the server's address, a sample request and some rows from stdin, and prints what the clients made of them.
"""

import asyncio
import json
import sys

import kserve
import numpy as np
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

MODEL = "churn"
OUTPUTS = ("label", "probabilities")


def plain(array):
    return [item.decode() if isinstance(item, bytes) else item for item in array.tolist()]


def triton_inputs(arrays, binary):
    inputs = []
    for name, array in arrays.items():
        tensor = triton.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype))
        inputs.append(tensor.set_data_from_numpy(array, binary_data=binary))
    return inputs


def through_triton(client, arrays, binary):
    outputs = None if binary else [triton.InferRequestedOutput(name, binary_data=False) for name in OUTPUTS]
    result = client.infer(MODEL, triton_inputs(arrays, binary), model_version="2", outputs=outputs)
    assert ("data" not in result.get_output("label")) == binary
    return {name: plain(result.as_numpy(name)) for name in OUTPUTS}


async def through_kserve(client, url, arrays, binary):
    inputs = []
    for name, array in arrays.items():
        tensor = kserve.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype))
        tensor.set_data_from_numpy(array, binary_data=binary)
        inputs.append(tensor)
    request = kserve.InferRequest(MODEL, inputs, parameters={"binary_data_output": binary})
    response = await client.infer(url, request, MODEL)
    return {output.name: plain(output.as_numpy()) for output in response.outputs}


def columns_of(rows):
    """Each in a type of its own, and one in the shape `[rows, 1]`."""
    types = {"age": np.int32, "visits per week": np.float64, "plan": object, "region": np.uint8, "joined": object}
    columns = {name: np.array([row[name] for row in rows]).astype(dtype) for name, dtype in types.items()}
    return columns | {"age": columns["age"].reshape(-1, 1)}


async def main(address, sample, rows):
    url = f"http://{address}"
    of_triton = triton.InferenceServerClient(address)
    of_kserve = kserve.InferenceRESTClient(kserve.RESTConfig(protocol="v2"))
    tensors = {
        input["name"]: np.array(input["data"], object if input["datatype"] == "BYTES" else float)
        for input in sample["inputs"]
    }
    seen = {
        "health": [
            of_triton.is_server_live(),
            of_triton.is_server_ready(),
            of_triton.is_model_ready(MODEL),
            of_triton.is_model_ready(MODEL, "2"),
            await of_kserve.is_server_live(url),
            await of_kserve.is_server_ready(url),
            await of_kserve.is_model_ready(url, MODEL),
        ],
        "other model is ready": [of_triton.is_model_ready("other"), await of_kserve.is_model_ready(url, "other")],
        "server": of_triton.get_server_metadata(),
        "model": of_triton.get_model_metadata(MODEL),
    }
    for name, arrays in (("sample", tensors), ("rows", columns_of(rows))):
        seen[name] = [through_triton(of_triton, arrays, binary) for binary in (True, False)]
        seen[name] += [await through_kserve(of_kserve, url, arrays, binary) for binary in (True, False)]

    result = of_triton.infer(MODEL, triton_inputs(tensors, True), outputs=[triton.InferRequestedOutput("label")])
    seen["only label"] = [output["name"] for output in result.get_response()["outputs"]]
    try:
        of_triton.infer(MODEL, triton_inputs(columns_of([rows[0] | {"joined": "soon"}]), True))
    except InferenceServerException as error:
        seen["error"] = error.message()
    print(json.dumps(seen))


if __name__ == "__main__":
    asyncio.run(main(**json.load(sys.stdin)))
