"""Rows once they are read: the `Source` that gives them, their types, `derive` and `where`, and splits."""
