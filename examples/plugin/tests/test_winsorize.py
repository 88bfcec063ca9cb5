import numpy as np
from shardline_example.winsorize import Winsorize

from shardline.testing.ops import OpContract


class TestWinsorize(OpContract):
    op = Winsorize
    chains = [
        [{"column": "number"}, "winsorize"],
        [{"column": "integer"}, {"winsorize": 0.1}, "zscore"],
        [{"column": "tensor"}, {"winsorize": {"share": 0.25}}],
    ]

    def test_it_clips_to_numpys_quantiles(self):
        train = np.random.default_rng(0).lognormal(size=500)
        values = np.linspace(-1, 20, 50)
        expected = np.clip(values, *np.quantile(train, [0.05, 0.95]))
        np.testing.assert_allclose(self.apply([{"winsorize": 0.05}], values, train), expected, rtol=1e-6)
