"""Reading the exports for the JVM, and a table that is hard to write into them."""

from datetime import UTC, datetime, timedelta
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pyarrow as pa

from shardline.export.base import format_named
from support import programs

MLEAP_POM = Path(__file__).with_name("mleap") / "mleap-runtime.xml"
CLASSES = ["<b>&amp; \"so\" 'on'", "naïve (漢) [1] 🙂", " two\r\nlines\t"]
SHOPS = ["a b", " a b", "a  b", "a b\n", "a b\r", "]]>", "<&>", "NaN", "null", "0", "0.0", "é", "e\u0301", "🙂", '\\"']


def classpath(format):
    """The jars of a format's reader."""
    if format == "mleap":
        return str(programs.maven(MLEAP_POM) / "*")
    return str(Path(find_spec("jpmml_evaluator").origin).with_name("dependencies") / "*")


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
        "rating": with_nulls(random.normal(size=rows)),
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
