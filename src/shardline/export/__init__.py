"""Writing a trained model in each export format, proving that the result matches, and running it.

`base.py` says what a format is, and `formats/` holds one module for each.
"""
