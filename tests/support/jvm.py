"""Reading the exports for the JVM, and a table that is hard to write into them."""

import shutil
from datetime import UTC, datetime, timedelta
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pyarrow as pa

from shardline import api
from shardline.export import hard_rows
from shardline.export.base import format_named
from shardline.export.model import Model, raw_tensors
from shardline.features.plan import Plan
from shardline.models.base import load_model
from shardline.models.fit import read_recipe
from shardline.shards.loading import Shards
from shardline.store.artifact import Artifact
from shardline.tasks.base import task_of
from shardline.training.model_spec import ModelSpec
from support import programs

MLEAP_POM = Path(__file__).with_name("mleap") / "mleap-runtime.xml"
CLASSES = ["<b>&amp; \"so\" 'on'", "naïve (漢) [1] 🙂", " two\r\nlines\t"]
SHOPS = ["a b", " a b", "a  b", "a b\n", "a b\r", "]]>", "<&>", "NaN", "null", "0", "0.0", "é", "e\u0301", "🙂", '\\"']


def require_java():
    if not shutil.which("java"):
        programs.unavailable("the readers of PMML and MLeap need java on the PATH")


def classpath(format):
    """The jars of a format's reader."""
    require_java()
    if format == "mleap":
        return str(programs.maven(MLEAP_POM) / "*")
    return str(Path(find_spec("jpmml_evaluator").origin).with_name("dependencies") / "*")


def write(format_name, steps, path):
    """Write a trained model, and return its plan and its predictor."""
    transform = Artifact.open(steps["transform"].uri)
    train = Artifact.open(steps["train"].uri)
    predictor = load_model(read_recipe(train), ModelSpec.of(Shards(transform)), train)
    plan = Plan.of(transform).changed(label=Model.open(steps["export"].uri).description.label)
    format_named(format_name).write(predictor, plan, path)
    return plan, predictor


def write_network(settings, format_name, path):
    """Returns awkward rows, and the network's own predictions for them."""
    plan, network = write(format_name, api.run(settings, until="export").steps, path)
    tensors = hard_rows.with_hard_rows(plan, raw_tensors(orders(50), plan.inputs))
    scores = network.predict([values for _, values in plan.serving.run(hard_rows.feeds(tensors))])
    return tensors, task_of(plan.label).to_predictions(scores)


def score(name, path, tensors):
    """Call it in a process that reads only this format."""
    return format_named(name).load(path)(tensors)


def check_against_pmml_schema(path):
    """The Data Mining Group's XML Schema, as JPMML holds it."""
    import jpype

    format_named("pmml").start_reader()
    source = jpype.JClass("javax.xml.transform.stream.StreamSource")(jpype.JClass("java.io.File")(str(path)))
    try:
        jpype.JClass("org.jpmml.model.JAXBUtil").getSchema().newValidator().validate(source)
    except jpype.JException as error:
        raise AssertionError(str(error)) from None


def orders(rows=600):
    """Every column says something about the labels, and so does a missing value."""
    random = np.random.default_rng(0)

    def with_nulls(values, type=None):
        return pa.array(values, type, mask=random.random(rows) < 0.1)

    shop = random.integers(len(SHOPS), size=rows)
    hours = random.integers(100 * 365 * 24, size=rows)
    tags = [random.choice(["red", "big", "<new>"], random.integers(3)).tolist() for _ in range(rows)]
    columns = {
        'price <"€"> & tax': with_nulls(random.normal(size=rows)),
        "label": with_nulls(np.array(SHOPS)[shop]),
        "score": with_nulls(random.normal(size=rows)),
        "2 floors": with_nulls(random.integers(-2, 4, size=rows)),
        "placed": with_nulls([datetime(1960, 1, 1, tzinfo=UTC) + timedelta(hours=int(hour)) for hour in hours]),
        "gift": with_nulls(random.random(rows) < 0.5),
        "tags": tags,
        "size": pa.array(random.normal(size=(rows, 2)).tolist(), pa.list_(pa.float32(), 2)),
        "query": np.arange(rows) // 10,
    }
    price = columns['price <"€"> & tax'].fill_null(2).to_numpy()
    worth = price + shop % 3 + 2 * columns["label"].is_null().to_numpy(zero_copy_only=False)
    worth += hours / hours.max() + np.array(["red" in row for row in tags]) + random.normal(0, 0.5, rows)
    grade = np.searchsorted(np.quantile(worth, [0.4, 0.7]), worth)
    labels = {"two": np.array(CLASSES)[grade.clip(max=1)], "three": np.array(CLASSES)[grade], "grade": grade}
    return pa.table(columns | labels | {"amount": 1000 * np.exp(worth / 3)})
