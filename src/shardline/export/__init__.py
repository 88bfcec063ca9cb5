"""Joining a plan to a network in each model format, proving that the result matches, and running it.

`load_trained` gives a model back in the library that trained it.
"""

from shardline.export.loading import Trained, load_trained

__all__ = ["Trained", "load_trained"]
