import json

import numpy as np
from shardline_example.coefficients import Coefficients

from shardline.testing.exports import ExportFormatContract


class TestOfRidge(ExportFormatContract):
    format = Coefficients
    train = {"model": "ridge"}

    def test_there_is_a_coefficient_for_each_column_and_output(self, call, folder, task):
        model = self.exported(call, folder, task)
        description = json.loads((model / "model.json").read_text())
        weights = json.loads((model / "coefficients.json").read_text())
        assert np.shape(weights["coefficients"]) == (len(description["features"]), len(description["classes"]) or 1)


class TestOfShardlinesLinearNetwork(ExportFormatContract):
    format = Coefficients
    train = {"model": "linear", "epochs": 1}
    tasks = ["binary"]
