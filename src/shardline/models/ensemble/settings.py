"""The keys that `ensemble` adds to `train`."""

from typing import Annotated

from pydantic import Field

from shardline.spec.base import Section
from shardline.spec.units import Duration


class EnsembleSettings(Section):
    """For `ensemble`."""

    folds: Annotated[int, Field(ge=3, le=20)] = 6
    """How many folds the train and validation rows are cut into. Each trial fits a model for each."""
    max_latency: Duration | None = None
    """The longest that ONNX Runtime may take for one row on one core, like `2ms`. The train step measures it."""
