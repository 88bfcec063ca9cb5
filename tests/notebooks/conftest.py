import numpy as np
import pandas as pd
import pytest

import shardline

QUICK = {"train": {"model": "gbdt", "options": {"n_estimators": 20}}, "export": ["onnx"]}


@pytest.fixture(scope="session")
def houses():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"area": random.uniform(30, 200, 600), "town": random.choice(list("abc"), 600)})
    frame["plan"] = list(random.normal(size=(600, 2, 2)))
    frame["price"] = frame["area"] * frame["town"].map({"a": 1, "b": 2, "c": 3})
    return frame


@pytest.fixture(scope="session")
def towns():
    return pd.DataFrame({"tax": [1.0, 2.0, 3.0]}, index=pd.Index(list("abc"), name="town"))


@pytest.fixture(scope="session")
def pipeline(houses, towns, tmp_path_factory):
    folder = tmp_path_factory.mktemp("houses")
    return {
        "name": "houses",
        "root": str(folder / "root"),
        "source": {"uri": houses, "derive": {"<b>side": "sqrt(area)"}, "where": "area > 0"},
        "label": "price",
        "features": {"exclude": ["town"]},
        "joins": {"town": {"source": towns, "key": "town"}},
        "split": {"train": 0.8, "validation": 0.2, "test": 0},
        "predict": houses.head(7),
        "publish": str(folder / "<i>models"),
        **QUICK,
    }


@pytest.fixture(scope="session")
def trained(pipeline):
    return shardline.run(pipeline)
