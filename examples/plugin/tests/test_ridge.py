import numpy as np
from shardline_example.ridge import Ridge
from sklearn import linear_model

import shardline
from shardline.testing.models import ModelFamilyContract


class TestRidge(ModelFamilyContract):
    family = Ridge
    # Least squares seldom names a class that lies between two others.
    least_quality = {**ModelFamilyContract.least_quality, "multiclass": 0.6}


def test_it_finds_what_scikit_learn_finds(tmp_path):
    random = np.random.default_rng(0)
    x, z, weight = random.uniform(1, 2, (3, 200))
    y = 3 * x - z + random.normal(size=200)
    np.savez(tmp_path / "rows.npz", x=x, z=z, weight=weight, y=y)
    pipeline = {
        "name": "ridge",
        "root": str(tmp_path / "root"),
        "source": str(tmp_path / "rows.npz"),
        "label": {"column": "y", "weight": "weight"},
        "split": {"train": 1, "validation": 0, "test": 0},
        "train": {"model": "ridge", "alpha": 50},
    }
    trained = shardline.load_trained(shardline.run(pipeline, until="train").steps["train"].uri)

    rows = {"x": x, "z": z}
    reference = linear_model.Ridge(50).fit(trained.inputs(rows), y, weight / weight.mean())
    np.testing.assert_allclose(trained.predict(rows), reference.predict(trained.inputs(rows)), atol=1e-4)
