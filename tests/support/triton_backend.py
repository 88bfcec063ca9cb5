"""Stands where Triton's `onnxruntime` back end would, which NVIDIA ships only in its images."""

import numpy as np
import onnxruntime
import triton_python_backend_utils as triton


class TritonPythonModel:
    def initialize(self, args):
        self.session = onnxruntime.InferenceSession(f"{triton.get_model_dir()}/model.onnx")

    def execute(self, requests):
        return [self.answer(request) for request in requests]

    def answer(self, request):
        tensors = {tensor.name(): tensor.as_numpy() for tensor in request.inputs()}
        text = np.vectorize(bytes.decode, [object])
        tensors = {name: text(values) if values.dtype == object else values for name, values in tensors.items()}
        names = [output.name for output in self.session.get_outputs()]
        return triton.InferenceResponse(list(map(triton.Tensor, names, self.session.run(names, tensors))))
