"""A user's analysed `preprocessing_fn`, as a part of a plan. `features.tft` makes it."""

import atexit
import shutil
import tempfile
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
import pydantic

from shardline.features.schema import Field
from shardline.store import files
from shardline.tensors.backends.arrow import Array

SAVED_MODEL, ONNX = "plan/module", "plan/module.onnx"

_ROWS_PER_CALL = 20_000
_loading = threading.Lock()


class Module(pydantic.BaseModel, frozen=True):
    args: list[int]
    """The plan's nodes for the raw columns that it takes."""
    fields: list[Field]
    onnx_problem: str | None
    """Why it has no ONNX form, if it has none."""
    paths: list[str]
    contents: dict[str, bytes] = pydantic.Field(exclude=True, repr=False)
    """tensorflow-transform's own output, a SavedModel that wraps it in dense tensors, and that model in ONNX."""

    _loaded: Any = pydantic.PrivateAttr(None)

    @property
    def onnx(self) -> bytes:
        return self.contents[ONNX]

    @property
    def loaded(self) -> Any:
        """The SavedModel, whose `apply` takes the raw columns and gives the fields."""
        import tensorflow as tf

        with _loading, tf.init_scope():
            if self._loaded is None:
                # The files must outlive the load, because an export copies the vocabularies from them.
                folder = tempfile.mkdtemp(prefix="shardline-")
                atexit.register(shutil.rmtree, folder, ignore_errors=True)
                for path in self.paths:
                    if path.startswith(f"{SAVED_MODEL}/"):
                        files.write(files.join(folder, path), self.contents[path])
                self._loaded = tf.saved_model.load(files.join(folder, SAVED_MODEL))
        return self._loaded

    def run(self, args: Sequence[Array]) -> list[Array]:
        parts = [[np.empty((0, *field.shape), field.dtype) for field in self.fields]]
        for start in range(0, len(args[0]), _ROWS_PER_CALL):
            parts.append(self.loaded.apply(*(arg[start : start + _ROWS_PER_CALL] for arg in args)))
        return [np.concatenate(outputs) for outputs in zip(*parts, strict=True)]
