"""The package for ArcGIS. Its raster function is called as Esri documents that ArcGIS calls one."""

import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import models

import shardline
from shardline.errors import InputError
from shardline.export.formats.dlpk import open_function
from shardline.export.model import Model

SIDE = 40
BANDS = ["near infrared", "soil", "wet", "spectrum[0]", "spectrum[1]"]
CLASSES = ["forêt", "urban", "water"]

WITHOUT_SHARDLINE = """
import sys
import numpy as np

sys.modules["shardline"] = None
from ShardlineModel import ShardlineModel

function = ShardlineModel()
function.initialize(model=open("model.emd").read())
print(function.score(np.array([[3.0, 20, 1, 0, 3]]), "label").item())
"""


def survey():
    """A row for each pixel, and the same as a raster with its mask."""
    random = np.random.default_rng(0)
    rows = SIDE * SIDE
    infrared = random.normal(size=rows).astype(np.float32)
    soil = random.choice([10, 20, 30], rows)
    wet = random.random(rows) < 0.5
    spectrum = random.normal(size=(rows, 2)).astype(np.float32)
    score = infrared + (soil == 20) + wet + spectrum[:, 1]
    is_missing = random.random((2, rows)) < 0.05
    columns = {
        "near infrared": pa.array(infrared, mask=is_missing[0]),
        "soil": pa.array(soil, mask=is_missing[1]),
        "wet": wet,
        "spectrum": pa.array(spectrum.tolist(), pa.list_(pa.float32(), 2)),
        "cover": np.array(CLASSES)[np.searchsorted([0, 1.5], score)],
        "biomass": 100 + 10 * score,
    }
    pixels = np.vstack([infrared, soil, wet, spectrum.T]).astype(np.float32)
    mask = np.vstack([~is_missing, np.ones((3, rows))]).astype(np.uint8)
    pixels[mask == 0] = -9999
    return pa.table(columns), pixels.reshape(-1, SIDE, SIDE), mask.reshape(-1, SIDE, SIDE)


def export(child, folder, label, features):
    pq.write_table(survey()[0], folder / "survey.parquet")
    pipeline = {
        "name": "survey",
        "root": str(folder / "root"),
        "source": str(folder / "survey.parquet"),
        "label": label,
        "features": features,
        "train": {"model": "gbdt", "options": {"num_iterations": 20}},
        "export": "dlpk",
    }
    return Path(child(models.run, pipeline).model)


@pytest.fixture(scope="module")
def classifier(child, tmp_path_factory):
    features = {"exclude": ["biomass"], "columns": {"soil": ["vocabulary"], "wet": ["vocabulary"]}}
    return export(child, tmp_path_factory.mktemp("cover"), "cover", features)


def classify(model, pixels, mask, **arguments):
    """The output raster's description, pixels and mask."""
    function = open_function(model / "model.dlpk")
    defaults = {parameter["name"]: parameter.get("value") for parameter in function.getParameterInfo()}
    bands = list(function.getConfiguration(**defaults | arguments)["extractBands"])
    info = function.updateRasterInfo(output_info={})["output_info"]
    shape = pixels.shape[1:] if info["bandCount"] == 1 else (info["bandCount"], *pixels.shape[1:])
    if len(bands) == 1:  # ArcGIS gives a single band without an axis for it.
        (bands,) = bands
    blocks = function.updatePixels((0, 0), shape, info, raster_pixels=pixels[bands], raster_mask=mask[bands])
    assert blocks["output_pixels"].shape == blocks["output_mask"].shape == shape
    assert blocks["output_pixels"].dtype == info["pixelType"]
    return info, blocks["output_pixels"], blocks["output_mask"]


def test_each_pixel_gets_what_the_trainer_gives_for_its_row(classifier):
    table, pixels, mask = survey()
    expected = shardline.load_trained(str(classifier)).predict(table)
    _, probabilities, _ = classify(classifier, pixels, mask, output="probabilities")
    np.testing.assert_allclose(probabilities.reshape(3, -1).T, expected, atol=1e-5)

    info, classes, _ = classify(classifier, pixels, mask)
    rows = [feature["attributes"] for feature in json.loads(info["rasterAttributeTable"])["features"]]
    names = {row["Value"]: row["Class"] for row in rows}
    assert [names[value] for value in classes.ravel()] == [CLASSES[place] for place in expected.argmax(axis=1)]


def test_a_pixel_with_no_data_in_any_band_has_none_in_the_output(classifier):
    _, pixels, mask = survey()
    mask[:, 3, 5] = 0
    info, classes, has_data = classify(classifier, pixels, mask)
    assert np.argwhere(has_data == 0).tolist() == np.argwhere(classes == info["noData"]).tolist() == [[3, 5]]


def test_a_regression_on_one_band_gives_values_in_the_labels_units(child, tmp_path):
    model = export(child, tmp_path, "biomass", {"exclude": ["cover", "soil", "wet", "spectrum"]})
    table, pixels, mask = survey()
    _, values, has_data = classify(model, pixels, mask)
    expected = shardline.load_trained(str(model)).predict(table).reshape(SIDE, SIDE)
    np.testing.assert_array_equal(has_data, mask[0])
    np.testing.assert_allclose(values, np.where(mask[0], expected, np.nan), atol=1e-4)


def test_the_package_runs_without_shardline_and_names_its_bands(classifier, tmp_path):
    zipfile.ZipFile(classifier / "model.dlpk").extractall(tmp_path)
    definition = json.loads((tmp_path / "model.emd").read_text(encoding="ascii"))
    assert definition["Shardline"]["Bands"] == BANDS
    done = subprocess.run([sys.executable, "-c", WITHOUT_SHARDLINE], cwd=tmp_path, capture_output=True, check=True)
    assert definition["Classes"][int(done.stdout)]["Name"] == "water"


def test_scoring_never_runs_the_code_in_the_package(classifier, tmp_path):
    """Here the format that was to score is a plug-in's, which is not installed."""
    model = shutil.copytree(classifier, tmp_path / "model")
    description = json.loads((model / "model.json").read_text())
    description["formats"] = {"dlpk": "model.dlpk", "theirs": "model.onnx"}
    (model / "model.json").write_text(json.dumps(description))
    with pytest.raises(InputError, match="no installed format can score raw rows"):
        Model.open(str(model))


def test_a_wrong_output_or_count_of_bands_is_refused(classifier):
    function = open_function(classifier / "model.dlpk")
    with pytest.raises(ValueError, match="no output 'class'; choose label or probabilities"):
        function.getConfiguration(output="class")
    with pytest.raises(ValueError, match="the raster has 4 bands, and the model takes these: near infrared, soil"):
        function.score(np.zeros((1, 4)), "label")


@pytest.mark.parametrize(
    ("excluded", "problem"), [("marks", "'carrier' holds text"), ("carrier", "'marks' holds lists of any length")]
)
def test_a_column_that_no_band_can_hold_is_refused_before_any_step(tmp_path, excluded, problem):
    features = {"exclude": ["grade", "cost", excluded]}
    with pytest.raises(InputError, match=problem):
        shardline.run(models.pipeline(tmp_path, features=features, export="dlpk"))
    assert not list(tmp_path.glob("root/**/transform"))


def test_a_feature_that_onnx_cannot_compute_is_blamed_on_the_package(tmp_path):
    features = {"exclude": ["biomass"], "columns": {"soil": [{"hash": 4}]}}
    pipeline = models.pipeline(tmp_path, table=survey()[0], label="cover", features=features)
    with pytest.raises(InputError, match="cannot hash text; .* take `dlpk` out of `export`"):
        shardline.run(pipeline | {"export": ["savedmodel", "dlpk"]})
