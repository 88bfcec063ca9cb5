"""A Python raster function for ArcGIS that scores each pixel as a row, with a band for each of its numbers.

This file is copied into the package and runs in ArcGIS's Python, so it imports nothing of Shardline's. ArcGIS fixes the
names of the methods and their arguments, and looks for a class that is named like the file.
"""

import json
import math
import os
from typing import Any

import numpy as np
import onnxruntime

_PIXELS_PER_CALL = 8192
_PIXEL_TYPES = {"float32": "f4", "float64": "f8", "string": "i4"}
_NO_CLASS = -1
_INHERIT_DIMENSIONS_AND_RESAMPLING = 4 | 8
_INVALIDATE_STATISTICS_AND_KEY_PROPERTIES = 2 | 4 | 8


class ShardlineModel:
    def __init__(self) -> None:
        self.name = "Shardline model"
        self.description = "Scores each pixel with a model that was trained on a table."

    def initialize(self, **kwargs: Any) -> None:
        """`model` is the path of the model definition, or its text."""
        if "model" not in kwargs:
            return
        model = kwargs["model"]
        if os.path.isfile(model):
            folder = os.path.dirname(model)
            with open(model, encoding="utf-8") as file:
                self.definition = json.load(file)
        else:
            folder = os.path.dirname(__file__)
            self.definition = json.loads(model)
        self.inputs = self.definition["Shardline"]["Inputs"]
        self.outputs = self.definition["Shardline"]["Outputs"]
        self.classes = self.definition["Classes"]
        model_file = os.path.join(folder, self.definition["ModelFile"])
        self.session = onnxruntime.InferenceSession(model_file, providers=["CPUExecutionProvider"])

    def getParameterInfo(self) -> list[dict[str, Any]]:
        bands = ", ".join(self.definition["Shardline"]["Bands"])
        output = _parameter("output", "string", "Output", "Which of the model's outputs the raster holds")
        return [
            _parameter("raster", "raster", "Raster", f"With these bands: {bands}", required=True),
            _parameter("model", "string", "Model definition", "The .emd file", required=True),
            _parameter("device", "numeric", "Device", "Not used: the model runs on the CPU"),
            output | {"value": self._default_output, "domain": tuple(self.outputs)},
        ]

    def getConfiguration(self, **scalars: Any) -> dict[str, Any]:
        self.output = scalars.get("output") or self._default_output
        if self.output not in self.outputs:
            raise ValueError(f"the model has no output {self.output!r}; choose {' or '.join(self.outputs)}")
        return {
            "extractBands": tuple(self.definition["ExtractBands"]),
            "padding": 0,
            "tx": self.definition["ImageWidth"],
            "ty": self.definition["ImageHeight"],
            "inputMask": True,
            "inheritProperties": _INHERIT_DIMENSIONS_AND_RESAMPLING,
            "invalidateProperties": _INVALIDATE_STATISTICS_AND_KEY_PROPERTIES,
        }

    def updateRasterInfo(self, **kwargs: Any) -> dict[str, Any]:
        output = self.outputs[self.output]
        pixel_type = _PIXEL_TYPES[output["Type"]]
        info = kwargs["output_info"]
        info["bandCount"] = math.prod(output["Shape"])
        info["pixelType"] = pixel_type
        info["noData"] = np.full(info["bandCount"], _no_data(pixel_type), pixel_type)
        info["statistics"] = ()
        info["histogram"] = ()
        if output["Type"] == "string":
            info["rasterAttributeTable"] = json.dumps(_attribute_table(self.classes))
        return kwargs

    def updatePixels(self, tlc: Any, shape: Any, props: dict[str, Any], **pixelBlocks: Any) -> dict[str, Any]:
        """A band's NoData is a missing value. A pixel that has no data in any band has none in the output."""
        pixels = pixelBlocks["raster_pixels"]
        bands = np.where(pixelBlocks["raster_mask"], pixels.astype(np.float64), np.nan)
        rows = bands.reshape(-1, pixels.shape[-2] * pixels.shape[-1]).T
        has_data = ~np.isnan(rows).all(axis=1)

        pixel_type = props["pixelType"]
        results = np.where(has_data, self.score(rows, self.output).T, _no_data(pixel_type))
        pixelBlocks["output_pixels"] = results.astype(pixel_type).reshape(shape)
        pixelBlocks["output_mask"] = np.broadcast_to(has_data, results.shape).astype("u1").reshape(shape)
        return pixelBlocks

    def score(self, rows: Any, output: str) -> Any:
        """From float64 `[pixels, bands]` to an output as `[pixels, bands]`. A class is given as its `Value`."""
        names = self.definition["Shardline"]["Bands"]
        if rows.shape[1] != len(names):
            raise ValueError(f"the raster has {rows.shape[1]} bands, and the model takes these: {', '.join(names)}")
        parts = []
        for start in range(0, len(rows), _PIXELS_PER_CALL):
            parts += self.session.run([output], self._feeds(rows[start : start + _PIXELS_PER_CALL]))
        results = np.concatenate(parts).reshape(len(rows), -1)
        if self.outputs[output]["Type"] != "string":
            return results
        values = {entry["Name"]: entry["Value"] for entry in self.classes}
        return np.vectorize(lambda name: values.get(name, _NO_CLASS))(results)

    @property
    def _default_output(self) -> str:
        return next(iter(self.outputs))

    def _feeds(self, rows: Any) -> dict[str, Any]:
        feeds = {}
        start = 0
        for input in self.inputs:
            end = start + math.prod(input["Shape"])
            values = rows[:, start:end].reshape(-1, *input["Shape"])
            feeds[input["Name"]] = _as_categories(values, input["Element"]) if input["IsCategory"] else values
            start = end
        return feeds


def _as_categories(values: Any, element: str) -> Any:
    """Each as the text that it was in training."""
    distinct, places = np.unique(values, return_inverse=True)
    texts = np.array([_as_category(value, element) for value in distinct.tolist()], object)
    return texts[places].reshape(values.shape)


def _as_category(value: float, element: str) -> str:
    if not np.isfinite(value):
        return ""
    if element == "bool" and value in (0, 1):
        return "true" if value else "false"
    if value.is_integer():
        return str(int(value))
    may_be_from_float32 = float(np.float32(value)) == value
    return str(np.float32(value)) if may_be_from_float32 else str(value)


def _no_data(pixel_type: str) -> float:
    return np.nan if pixel_type.startswith("f") else _NO_CLASS


def _parameter(name: str, data_type: str, title: str, description: str, required: bool = False) -> dict[str, Any]:
    return {"name": name, "dataType": data_type, "required": required, "displayName": title, "description": description}


def _attribute_table(classes: list[dict[str, Any]]) -> dict[str, Any]:
    """The name and the colour of each class, as a feature set."""
    types = {
        "OID": "OID",
        "Value": "Integer",
        "Class": "String",
        "Red": "Integer",
        "Green": "Integer",
        "Blue": "Integer",
    }
    features = []
    for number, entry in enumerate(classes, start=1):
        row = [number, entry["Value"], entry["Name"], *entry["Color"]]
        features.append({"attributes": dict(zip(types, row, strict=True))})
    return {
        "displayFieldName": "",
        "fieldAliases": {name: name for name in types},
        "fields": [{"name": name, "type": f"esriFieldType{kind}", "alias": name} for name, kind in types.items()],
        "features": features,
    }
