"""Built-in networks with random weights on made-up features, which take no training, and ggml to run them."""

import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from shardline.export.base import format_named
from shardline.models.base import blank_model
from shardline.spec.train import TrainSettings
from shardline.tasks.label import Field, Label
from shardline.training.model_spec import ModelSpec
from shardline.training.recipe import Recipe
from support import programs

ROWS = 150

NUMBERS = (
    Field(name="state", dtype="float32"),  # MIL reserves the word.
    Field(name="add_0", dtype="int64"),  # MIL would give this name to an operation.
    Field(name="standard_value", dtype="float32"),  # The name of a regression's output.
    Field(name="a_picture_" + "of_a_picture_" * 6, dtype="float32", shape=(2, 3)),
)
IDS = (
    Field(name="carrier", dtype="int64", size=7),
    Field(name="marks", dtype="int64", size=5, shape=(4,), padding=0),
    Field(name="tiles", dtype="int64", size=3, shape=(2, 2)),
    Field(name="from_tft", dtype="int64", size=4),
)
# So many that Keras lays their tables end to end.
MANY_IDS = tuple(Field(name=f"code_{number}", dtype="int64", size=2 + number % 3) for number in range(52))
FEATURES = {"mixed": (IDS[0], *NUMBERS, *IDS[1:]), "numbers": NUMBERS[:1], "ids": IDS[:1], "wide": MANY_IDS + IDS}

LABELS = {
    "binary": Label(column="y", task="binary", classes=("no", "sí")),
    "multiclass": Label(column="y", task="multiclass", classes=("a", "b", "c")),
    "multilabel": Label(column="y", task="multilabel", classes=("a", "b", "c"), shape=(3,)),
    "quantile": Label(column="y", task="quantile", mean=5, std=2, settings={"quantiles": [0.1, 0.5, 0.9]}),
    "ranking": Label(column="y", task="ranking", settings={"group": "query"}),
    "regression": Label(column="y", task="regression", mean=1e9 + 0.5, std=3),
}
SETTINGS = {"linear": {}, "mlp": {"hidden": [8, 5]}, "tabm": {"hidden": [8, 5], "members": 3, "bins": 4}}


@dataclass(frozen=True)
class Written:
    path: Path
    features: dict
    """By name, with ids from 0."""
    expected: np.ndarray
    """The framework's own scores."""
    scores: np.ndarray
    """Those of the format's check."""


def write(folder, formats, model, framework, task, features):
    """Each format of one network. It loads the framework, so it is for the child process."""
    random = np.random.default_rng(0)
    fields = FEATURES[features]
    sample = {field.name: _values(field, random) for field in fields}
    lowest_ids = tuple(-1 if field.name == "from_tft" else 0 for field in fields)
    spec = ModelSpec(fields, LABELS[task], sample, lowest_ids)
    settings = TrainSettings(model=model, framework=framework, **SETTINGS[model])
    network = blank_model(Recipe(settings=settings), spec)
    shapes = {name: values.shape for name, values in network.named_weights().items()}
    network.restore({name: random.normal(0, 0.4, shape).astype(np.float32) for name, shape in shapes.items()})

    named = {name: _with_outliers(values) for name, values in sample.items()}
    in_order = spec.in_order(named)
    written = {}
    for format in map(format_named, formats):
        path = folder / format.path
        format.write(network, SimpleNamespace(label=spec.label), path)
        written[format.name] = Written(path, named, network.predict(in_order), format.score(path, network, in_order))
    return written


def _values(field, random):
    shape = (ROWS, *field.shape)
    if field.size is None:
        return random.normal(1000, 30, shape).astype(field.dtype)
    ids = random.integers(0, field.size, shape)
    ids[0] = 0  # For a list, nothing but padding.
    return ids


def _with_outliers(values):
    if values.dtype != np.float32:
        return values
    values = values.copy()
    values[1] = 1e12
    values[2] = -1e9
    return values


def describe_package(path):
    import coremltools

    spec = coremltools.utils.load_spec(str(path))
    arrays = {value.name: value.type.multiArrayType for value in spec.description.input}
    rows = {name: array.shapeRange.sizeRanges[0] for name, array in arrays.items()}
    return {
        "rows": {name: (size.lowerBound, size.upperBound) for name, size in rows.items()},
        "outputs": [output.name for output in spec.description.output],
        "metadata": dict(spec.description.metadata.userDefined),
        "has_float16": "FLOAT16" in str(spec),
    }


def build_ggml_example(folder):
    """The program, linked against conda-forge's ggml. Its CPU back end needs nothing else of llama.cpp's."""
    if not shutil.which("cc"):
        programs.unavailable("the ggml example needs a C compiler")
    prefix = programs.conda("llama.cpp=9222=cpu*", "--no-deps")
    source = Path(__file__).parents[2] / "examples/ggml/predict.c"
    program = folder / "predict"
    paths = [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib"]
    subprocess.run(["cc", "-Wall", "-Werror", source, "-o", program, *paths, "-lggml-cpu", "-lggml-base"], check=True)
    return program


def run_in_ggml(program, path, features):
    rows = np.hstack([values.reshape(len(values), -1).astype(float) for values in features.values()])
    text = "\n".join(" ".join(map(repr, row)) for row in rows.tolist())
    printed = subprocess.run([program, path], input=text, stdout=subprocess.PIPE, text=True, check=True).stdout
    return np.array([line.split() for line in printed.splitlines()], float)
