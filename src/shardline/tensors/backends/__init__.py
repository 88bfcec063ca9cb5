"""The primitives of `tensors.expr`, three times: for shards, for a SavedModel and for ONNX."""
