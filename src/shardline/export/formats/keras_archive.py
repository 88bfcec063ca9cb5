"""The Keras model alone, with its structure and weights."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from shardline.export.base import ExportFormat
from shardline.models.offers import KerasModel

if TYPE_CHECKING:
    from shardline.features.plan import Plan
    from shardline.tensors.backends.arrow import Array


class KerasArchive(ExportFormat):
    name = "keras"
    path = "model.keras"
    needs = KerasModel
    libraries = ("tensorflow",)
    records_structure = True

    def write(self, predictor: KerasModel, plan: Plan, path: Path) -> None:
        predictor.model.save(path)

    def score(self, path: Path, blank: KerasModel, features: list[Array]) -> Array:
        import keras

        blank.model = keras.saving.load_model(path, _custom_classes(blank.model), compile=False)
        return blank.predict(features)


def _custom_classes(model: Any) -> dict[str, type]:
    """The classes of the user's own layers, which loading needs here as anywhere.

    Keras has no public list of the layers inside a layer, so they are looked for among its attributes.
    """
    import keras

    classes = {}
    visited = set()
    pending = [model]
    while pending:
        value = pending.pop()
        if id(value) in visited:
            continue
        visited.add(id(value))
        if isinstance(value, keras.Layer):
            if not type(value).__module__.startswith("keras."):
                classes[type(value).__name__] = type(value)
            pending.extend(vars(value).values())
        elif isinstance(value, dict):
            pending.extend(value.values())
        elif isinstance(value, list | tuple):
            pending.extend(value)
    return classes
