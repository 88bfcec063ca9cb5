"""Data frames of pandas, Polars and Arrow as Arrow tables, and back.

Neither pandas nor Polars is a dependency. Each is imported only for a frame of its own, by when it is loaded anyway.
"""
