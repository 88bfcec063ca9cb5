"""Scoring JSON rows in memory, each as `predict` would score it.

From the bottom up:

errors, parts     naming a bad row; working on some rows of a request apart from the others
values            a column's JSON values, typed as training had them
inputs            those values as one of the model's tensors
deriving, joins   the columns that are computed, and those that are filled in from other tables
records, layout   the columns of a row, and how rows that have them become tensors
scorer            one model, loaded
"""

from shardline.serving.rows.errors import RowError
from shardline.serving.rows.layout import RequestColumn
from shardline.serving.rows.scorer import RowScorer, Scored, json_values

__all__ = ["RequestColumn", "RowError", "RowScorer", "Scored", "json_values"]
