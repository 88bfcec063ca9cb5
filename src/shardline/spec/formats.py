"""Which model gives which format. `export/formats` holds how each is written."""

from collections.abc import Sequence
from typing import Literal

from shardline.spec.train import Library, TrainSettings

ExportFormat = Literal["savedmodel", "onnx", "keras", "h5", "tflite", "safetensors", "pt", "pt2", "lightgbm", "joblib"]

RAW: tuple[ExportFormat, ...] = ("savedmodel", "onnx")
"""The formats that hold the features, and so take raw rows. They are also the default."""

IN_TENSORFLOW = frozenset({"savedmodel", "keras", "h5", "tflite"})
"""The formats that only TensorFlow can write and load."""

GIVES: dict[Library, tuple[ExportFormat, ...]] = {
    "tensorflow": ("savedmodel", "onnx", "keras", "h5", "tflite", "safetensors"),
    "torch": ("onnx", "safetensors", "pt", "pt2"),
    "lightgbm": ("savedmodel", "onnx", "lightgbm"),
    "sklearn": ("onnx", "joblib"),
}
_SOURCES: dict[Library, str] = {
    "tensorflow": "a network with `framework: tensorflow`",
    "torch": "a network with `framework: torch`",
    "lightgbm": "gbdt",
    "sklearn": "a scikit-learn estimator",
}


def default_formats(train: TrainSettings) -> tuple[ExportFormat, ...]:
    return tuple(name for name in RAW if name in GIVES[train.library])


def checked_formats(train: TrainSettings, asked: Sequence[ExportFormat]) -> tuple[ExportFormat, ...]:
    """Each format once, and `onnx` too if none takes raw rows, because evaluate and predict need one that does."""
    formats = tuple(dict.fromkeys(asked))
    formats += () if set(formats) & set(RAW) else ("onnx",)
    if candidates(train, formats):
        return formats
    libraries = dict.fromkeys(each.library for each in candidates(train, ()))
    for name in formats:
        if not any(name in GIVES[library] for library in libraries):
            raise ValueError(cannot_give(list(libraries), name))
    raise ValueError(f"none of the candidates of `auto` gives all of {', '.join(formats)}")


def cannot_give(libraries: Sequence[Library], name: str) -> str:
    gives = ", ".join(dict.fromkeys(each for library in libraries for each in GIVES[library]))
    able = " or ".join(source for library, source in _SOURCES.items() if name in GIVES[library])
    return f"{' or '.join(_SOURCES[each] for each in libraries)} gives {gives}; {name} comes from {able}"


def candidates(train: TrainSettings, formats: Sequence[str]) -> list[TrainSettings]:
    """The settings of each model to train: one, unless the model is `auto`."""
    each = [train.candidate(name) for name in dict.fromkeys(train.candidates)] if train.model == "auto" else [train]
    return [settings for settings in each if set(formats) <= set(GIVES[settings.library])]
