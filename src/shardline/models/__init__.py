"""The model families, one module or folder each. `base.py` says what a family is.

`matrix/` holds what the families share that take the features as one matrix, and `networks/` what those share that
are trained in steps, in Keras or PyTorch.
"""
