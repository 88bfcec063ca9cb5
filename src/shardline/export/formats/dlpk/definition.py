"""The Esri model definition (.emd), which tells ArcGIS and the raster function what the model takes and gives."""

import colorsys
from typing import Any

import numpy as np

from shardline.features.plan import Plan
from shardline.tasks.base import Task, task_of
from shardline.tensors.inputs import Input

FORMAT_VERSION = 1
DEFINITION_FILE = "model.emd"
MODEL_FILE = "model.onnx"
FUNCTION_NAME = "ShardlineModel"

_TILE_SIDE = 256
# Steps of this share of the colour wheel keep any number of classes apart.
_HUE_STEP = 0.618


def describe(plan: Plan) -> dict[str, Any]:
    bands = [name for input in plan.inputs for name in _band_names(input)]
    classes = enumerate(plan.label.classes)
    return {
        "Framework": "ONNX",
        "ModelConfiguration": FUNCTION_NAME,
        "ModelName": FUNCTION_NAME,
        "ModelType": "ImageClassification",  # ArcGIS's type for any model that gives a value for each pixel.
        "ModelFile": MODEL_FILE,
        "InferenceFunction": f"{FUNCTION_NAME}.py",
        "ImageHeight": _TILE_SIDE,
        "ImageWidth": _TILE_SIDE,
        "ModelPadding": 0,
        "ExtractBands": list(range(len(bands))),
        "Classes": [{"Value": place, "Name": name, "Color": _colour(place)} for place, name in classes],
        "Shardline": {
            "FormatVersion": FORMAT_VERSION,
            "Bands": bands,
            "Inputs": [_describe_input(input) for input in plan.inputs],
            "Outputs": _describe_outputs(task_of(plan.label)),
        },
    }


def _band_names(input: Input) -> list[str]:
    if not input.shape:
        return [input.column]
    return [f"{input.column}{list(place)}" for place in np.ndindex(input.shape)]


def _describe_input(input: Input) -> dict[str, Any]:
    is_category = input.dtype == "string"
    return {"Name": input.name, "Shape": list(input.shape), "Element": input.element, "IsCategory": is_category}


def _describe_outputs(task: Task) -> dict[str, Any]:
    """The first is the default."""
    return {output.name: {"Type": output.dtype, "Shape": list(output.shape)} for output in task.written_outputs}


def _colour(place: int) -> list[int]:
    shares = colorsys.hsv_to_rgb(place * _HUE_STEP % 1, s=0.65, v=0.9)
    return [round(255 * share) for share in shares]
