"""The primitives of `features.expr`, three times: for shards, for a SavedModel and for ONNX."""
