"""What the families share that take the features as one float32 matrix, and are fitted on all rows at once.

`layout.py` says which columns the matrix has, and fills them in NumPy. `in_onnx.py`, `in_tensorflow.py` and
`in_scalars.py` do the same in the exports. `table.py` holds a split's matrix with its labels. A text's columns are the
scores of a linear model: see `text_scores.py`.
"""
