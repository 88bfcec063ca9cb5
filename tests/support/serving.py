"""Scores a request with an export, using only that format's runtime: `serving.py FOLDER FORMAT REQUEST`."""

import json
import sys

import numpy as np


def main(folder, format, request):
    with open(f"{folder}/model.json") as file:
        inputs = json.load(file)["inputs"]
    with open(request) as file:
        columns = json.load(file)["inputs"]
    tensors = {i["name"]: np.array(columns[i["name"]], object if i["dtype"] == "string" else float) for i in inputs}
    if format == "onnx":
        import onnxruntime

        session = onnxruntime.InferenceSession(f"{folder}/model.onnx")
        outputs = dict(zip((output.name for output in session.get_outputs()), session.run(None, tensors), strict=True))
    else:
        import tensorflow as tf

        model = tf.saved_model.load(f"{folder}/saved_model")
        results = model.signatures["serving_default"](**{name: tf.constant(value) for name, value in tensors.items()})
        outputs = {name: value.numpy() for name, value in results.items()}
    assert not any(name.startswith(("shardline", "tensorflow_transform")) for name in sys.modules)
    print(json.dumps({name: values.tolist() for name, values in outputs.items()}, default=bytes.decode))


if __name__ == "__main__":
    main(*sys.argv[1:])
