import pyarrow.parquet as pq
import pytest

import shardline


@pytest.fixture(scope="session")
def train(tmp_path_factory):
    """Trains trees on a source, and gives the run. The label is `y`."""

    def run(uri, source={}, **sections):
        pipeline = {
            "name": "model",
            "source": {"uri": str(uri), **source},
            "label": "y",
            "train": {"model": "gbdt"},
            "export": ["onnx"],
            **sections,
        }
        until = "predict" if "predict" in sections else "export"
        return shardline.run(pipeline, root=tmp_path_factory.mktemp("root"), until=until)

    return run


@pytest.fixture
def predict(tmp_path):
    """Gives the predictions as lists by column, and what `predict` returned."""

    def run(model, source, **options):
        out = tmp_path / "predictions.parquet"
        done = shardline.predict(model, source, out, **options)
        return pq.read_table(out).to_pydict(), done

    return run
