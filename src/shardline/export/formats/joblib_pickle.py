"""The estimator as joblib writes it. That is a pickle, so only the check of the file just written ever loads one."""

from pathlib import Path

import joblib

from shardline.export.networks.estimator_network import EstimatorNetwork
from shardline.features.plan import Plan
from shardline.tensors.backends.arrow import Array


def write(plan: Plan, network: EstimatorNetwork, path: Path) -> None:
    joblib.dump(network.model, path)


def score(path: Path, blank: EstimatorNetwork, features: list[Array]) -> Array:
    blank.model = joblib.load(path)
    return blank.predict(features)
