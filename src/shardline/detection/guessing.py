"""TEMPORARY"""

from shardline.detection.cell_sample import Sample
from shardline.detection.column_guesses import guess_columns

__all__ = ["Sample", "guess_columns"]
