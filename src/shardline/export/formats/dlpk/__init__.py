"""A deep learning package for ArcGIS, which scores a raster that has a band for each of the model's numbers.

It is a zip archive of the Esri model definition (.emd), the ONNX model, and the Python raster function that joins them.
"""

from __future__ import annotations

import json
import runpy
import tempfile
import zipfile
from functools import partial
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from shardline.errors import SettingError
from shardline.export.base import ExportFormat, Scorer, Tensors
from shardline.export.formats.onnx_model import Onnx
from shardline.lazy import np
from shardline.models.offers import OnnxGraph

if TYPE_CHECKING:
    from collections.abc import Mapping

    from shardline.features.plan import Plan
    from shardline.tensors.backends.arrow import Array
    from shardline.tensors.inputs import Input

_NOT_IN_A_BAND = {"text": "text", "time": "times", "date": "dates"}
_NUMBER_OF_CATEGORY = {"": float("nan"), "false": 0.0, "true": 1.0}


class Dlpk(ExportFormat):
    name = "dlpk"
    path = "model.dlpk"
    needs = OnnxGraph
    takes_raw_rows = True
    suits_scoring = False
    refused_ops: ClassVar[Mapping[str, str]] = {"text": "a raster's bands hold only numbers"}
    stand_in = "its own raster function, called by Shardline and not by ArcGIS"

    def check_plan(self, plan: Plan) -> None:
        from shardline.features import design

        for input in plan.inputs:
            content = _unfit_content(input)
            if content:
                problem = f"a dlpk takes each input from a raster's band, and {input.column!r} holds {content}"
                remedy = "make numbers of it with `derive`, name it in `features.exclude`, or leave out dlpk"
                raise SettingError(("export",), f"{problem}; {remedy}")
        design.check_onnx(plan, self.name)

    def write(self, predictor: OnnxGraph, plan: Plan, path: Path) -> None:
        from shardline.export.formats.dlpk import definition

        with tempfile.TemporaryDirectory(prefix="shardline-") as folder:
            model_path = Path(folder, definition.MODEL_FILE)
            Onnx().write(predictor, plan, model_path)
            model = model_path.read_bytes()
        described = definition.describe(plan)
        members = {
            definition.DEFINITION_FILE: json.dumps(described, indent=2).encode(),
            described["InferenceFunction"]: resources.files(__name__).joinpath("raster_function.py").read_bytes(),
            described["ModelFile"]: model,
        }
        with zipfile.ZipFile(path, "w") as archive:
            for name, content in members.items():
                # A ZipInfo has a fixed date, so the same model gives the same bytes.
                archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)

    def load(self, path: Path) -> Scorer:
        return partial(_score, open_function(path))


def open_function(path: Path) -> Any:
    """The package's raster function, initialised. This runs the code in the package."""
    with tempfile.TemporaryDirectory(prefix="shardline-") as folder, zipfile.ZipFile(path) as archive:
        archive.extractall(folder)
        (definition_path,) = Path(folder).glob("*.emd")
        module = Path(folder, json.loads(definition_path.read_text())["InferenceFunction"])
        function = runpy.run_path(str(module))[module.stem]()
        function.initialize(model=str(definition_path))
    return function


def _unfit_content(input: Input) -> str | None:
    """What an input holds, if bands cannot hold it."""
    return "lists of any length" if input.padded else _NOT_IN_A_BAND.get(input.element)


def _score(function: Any, tensors: Tensors) -> dict[str, Array]:
    """The outputs for raw rows, each of which the raster function gets as a pixel."""
    rows = np.hstack([_as_bands(tensors[input["Name"]]) for input in function.inputs])
    class_names = np.array([*(entry["Name"] for entry in function.classes), ""], object)  # -1 stands for no class.
    outputs = {}
    for name, output in function.outputs.items():
        bands = function.score(rows, name)
        values = class_names[bands] if output["Type"] == "string" else bands
        outputs[name] = values.reshape(-1, *output["Shape"])
    return outputs


def _as_bands(values: Array) -> Array:
    """A raw input as float64 `[rows, bands]`."""
    if values.dtype == object:
        values = np.vectorize(_as_number)(values)
    return values.reshape(len(values), -1)


def _as_number(category: str) -> float:
    return _NUMBER_OF_CATEGORY[category] if category in _NUMBER_OF_CATEGORY else float(category)
