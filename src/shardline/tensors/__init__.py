"""Columns as tensors, the primitives that compute on them, and the three back ends of those."""
