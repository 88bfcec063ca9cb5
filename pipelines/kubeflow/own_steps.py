"""Shardline's transform between two components of your own, which know nothing of Shardline.

python pipelines/kubeflow/own_steps.py OUT.yaml
"""

import os
import sys

from kfp import compiler, dsl

import shardline
from shardline.orchestration import kubeflow

# Any image with pyarrow and fsspec would do for your own components.
IMAGE = os.environ.get("IMAGE", f"localhost/shardline-data:{shardline.__version__}")

# A pipeline file's settings. A lone transform needs only the label.
SETTINGS = {
    "label": "returned",
    "features": {"columns": {"price": ["log1p", "zscore"]}},
    "shards": {"format": "parquet"},
    "resources": {"image": IMAGE},
}

MAKE_ORDERS = """
import pathlib, sys
import fsspec, numpy, pyarrow, pyarrow.parquet

root, rows, output = sys.argv[1:]
random = numpy.random.default_rng(0)
price, size = random.lognormal(3, 1, int(rows)), random.choice(["S", "M", "L"], int(rows))
table = pyarrow.table({"price": price, "size": size, "returned": (price > 30) & (size != "M")})
with fsspec.open(f"{root}/orders/0.parquet", "wb") as file:
    pyarrow.parquet.write_table(table, file)
pathlib.Path(output).parent.mkdir(parents=True, exist_ok=True)
pathlib.Path(output).write_text(f"{root}/orders")
"""

READ_SHARDS = """
import json, pathlib, sys
import fsspec, pyarrow.dataset

uri, output = sys.argv[1:]
store, folder = fsspec.url_to_fs(uri)
for feature in json.loads(store.cat(f"{folder}/schema.json"))["features"]:
    print(feature["name"], feature["dtype"], feature["shape"], feature.get("size", ""))
pathlib.Path(output).parent.mkdir(parents=True, exist_ok=True)
pathlib.Path(output).write_text(str(pyarrow.dataset.dataset(f"{folder}/train", filesystem=store).count_rows()))
"""


@dsl.container_component
def make_orders(root: str, rows: int, folder: dsl.OutputPath(str)):
    return dsl.ContainerSpec(IMAGE, ["python", "-c", MAKE_ORDERS], [root, rows, folder])


@dsl.container_component
def read_shards(shards: str, rows: dsl.OutputPath(int)):
    return dsl.ContainerSpec(IMAGE, ["python", "-c", READ_SHARDS], [shards, rows])


@dsl.pipeline(name="own-steps")
def own_steps(root: str, rows: int = 1000) -> int:
    """Make a folder of Parquet, turn it into shards, list the features, and count the rows to train on.

    Args:
        root: A folder in an object store.
        rows: How many orders to make up.
    """
    made = make_orders(root=root, rows=rows).set_caching_options(False)
    transform = kubeflow.component("transform")(pipeline=SETTINGS, root=root, ingest_uri=made.outputs["folder"])
    return read_shards(shards=transform.outputs["uri"]).outputs["rows"]


if __name__ == "__main__":
    compiler.Compiler().compile(own_steps, sys.argv[1])
