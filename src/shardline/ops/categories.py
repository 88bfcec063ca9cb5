# TEMPORARY: for tests/test_limits_page.py
from shardline.ops.one_hot import WIDEST

_WIDEST_ONE_HOT = WIDEST
