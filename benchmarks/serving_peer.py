"""An ONNX model as a runtime of MLServer, which has none of its own for ONNX. It runs in MLServer's environment."""

import numpy as np
import onnxruntime
from mlserver import MLModel
from mlserver.types import InferenceRequest, InferenceResponse, ResponseOutput


class OnnxRuntime(MLModel):
    """It leaves out MLServer's codecs, which are slower than NumPy alone."""

    async def load(self) -> bool:
        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(self.settings.parameters.uri, options)
        return True

    async def predict(self, payload: InferenceRequest) -> InferenceResponse:
        feed = {}
        for tensor in payload.inputs:
            dtype = object if tensor.datatype == "BYTES" else np.float64
            feed[tensor.name] = np.array(tensor.data.root, dtype).reshape(tensor.shape)
        probabilities, labels = self._session.run(["probabilities", "label"], feed)
        outputs = [_output("probabilities", "FP32", probabilities), _output("label", "BYTES", labels)]
        return InferenceResponse(model_name=self.name, outputs=outputs)


def _output(name: str, datatype: str, values: np.ndarray) -> ResponseOutput:
    return ResponseOutput(name=name, datatype=datatype, shape=list(values.shape), data=values.ravel().tolist())
