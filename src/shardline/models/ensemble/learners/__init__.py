"""The kinds of model that an ensemble blends."""

from shardline.models.ensemble.learners.base import Bag
from shardline.models.ensemble.learners.perceptrons import Perceptrons
from shardline.models.ensemble.learners.trees import Trees

LEARNERS: dict[str, type[Bag]] = {learner.name: learner for learner in (Trees, Perceptrons)}
