import numpy as np

from shardline.tensors import expr
from shardline.tensors.backends import arrow


def test_a_number_may_stand_on_either_side_of_an_operator():
    x = expr.feed("x")
    results = arrow.run([1 + x, 1 - x, 3 * x, 8 / x, -x, x > 3, 3 > x], lambda _: np.array([2.0, 4.0]))  # noqa: SIM300
    assert [result.tolist() for result in results] == [[3, 5], [-1, -3], [6, 12], [4, 2], [-2, -4], [0, 1], [1, 0]]
