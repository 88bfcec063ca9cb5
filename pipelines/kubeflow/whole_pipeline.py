"""All of a pipeline file's steps as one part of a larger KFP pipeline.

python pipelines/kubeflow/whole_pipeline.py OUT.yaml
"""

import sys
from pathlib import Path

from kfp import compiler, dsl

from shardline.orchestration import kubeflow

train_flights = kubeflow.pipeline(Path(__file__).parents[1] / "flights-torch.yaml")


@dsl.pipeline(name="flights-short-and-long")
def short_and_long(source: str, root: str):
    """Train twice. The second run finds its ingest and transform in the root.

    Args:
        source: The flights, in an object store.
        root: Where artifacts go.
    """
    short = train_flights(source=source, root=root, epochs=2).set_display_name("2 epochs")
    train_flights(source=source, root=root, epochs=20).set_display_name("20 epochs").after(short)


if __name__ == "__main__":
    compiler.Compiler().compile(short_and_long, sys.argv[1])
