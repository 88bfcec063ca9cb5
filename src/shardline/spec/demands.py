"""What a task may ask of a model beyond predicting one class or one mean.

A task lists its demands. A family lists those that it meets, and an export format those that it cannot hold. So none
of the three knows of the others, and `spec.combinations` refuses what cannot work.
"""

from enum import Enum


class Demand(Enum):
    """Each value follows "cannot" in a message."""

    OWN_LOSS = "minimise the task's own loss"
    SEVERAL_TARGETS = "give several separate predictions for a row"
    GROUPS = "learn from the order of the rows within a group"
