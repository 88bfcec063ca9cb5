"""A user's analysed `preprocessing_fn`, as a part of a plan. `features.tft` makes it."""

import atexit
import shutil
import tempfile
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
import pydantic

from shardline.store import files
from shardline.tasks.label import Field
from shardline.tensors.backends.arrow import Array

SAVED_MODEL = "plan/module"
ONNX = "plan/module.onnx"

_ROWS_PER_CALL = 20_000
_loading = threading.Lock()


class Module(pydantic.BaseModel, frozen=True):
    args: list[int]
    """The plan's nodes for the raw columns that it takes."""
    fields: list[Field]
    """The features that it gives."""
    onnx_problem: str | None
    """Why it has no ONNX form, if it has none."""
    paths: list[str]
    """Where `contents` are stored."""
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
                self._loaded = tf.saved_model.load(self._unpack_saved_model())
        return self._loaded

    def run(self, args: Sequence[Array]) -> list[Array]:
        """The values of the fields, from those of the raw columns."""
        no_rows = [np.empty((0, *field.shape), field.dtype) for field in self.fields]
        batches = [no_rows]
        for start in range(0, len(args[0]), _ROWS_PER_CALL):
            rows = slice(start, start + _ROWS_PER_CALL)
            batches.append(self.loaded.apply(*(arg[rows] for arg in args)))
        return [np.concatenate(pieces) for pieces in zip(*batches, strict=True)]

    def _unpack_saved_model(self) -> str:
        """Write the SavedModel to a local folder. It lasts until exit, since an export copies vocabularies from it."""
        folder = tempfile.mkdtemp(prefix="shardline-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        for path in self.paths:
            if path.startswith(f"{SAVED_MODEL}/"):
                files.write(files.join(folder, path), self.contents[path])
        return files.join(folder, SAVED_MODEL)
