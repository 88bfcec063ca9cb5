"""Going on from the published model.

A model's weights mean something only with the features that it learnt them on, and a new fit would number the
categories anew. So transform keeps the published plan while that suits the data. train takes the published weights
if it is given that plan, and is asked for the same model.
"""

from dataclasses import dataclass

from shardline.errors import InputError
from shardline.features import reuse
from shardline.features.plan import Plan
from shardline.models.base import family_of
from shardline.models.fit import read_recipe
from shardline.store import cache
from shardline.store.artifact import Artifact, DamagedArtifactError
from shardline.store.details import TrainDetails
from shardline.store.repository import Version
from shardline.tasks.base import task_of
from shardline.training.recipe import Recipe


@dataclass(frozen=True)
class Start:
    """What a model's training begins with."""

    recipe: Recipe
    version: int | None = None
    """The published version that it goes on from."""
    train_uri: str | None = None
    """That version's train artifact."""
    notices: tuple[str, ...] = ()


def plan_to_keep(published: Version, fresh: Plan) -> tuple[Plan, list[str]]:
    """The published plan if it suits the data that `fresh` was fitted on. Otherwise `fresh`, and a notice of why."""
    try:
        earlier = _plan_of(published)
    except (InputError, DamagedArtifactError):
        return fresh, []  # train tells of this.
    obstacle = reuse.obstacle(earlier, fresh)
    if obstacle:
        return fresh, [f"the features of version {published.number} cannot be kept: {obstacle}"]
    label = task_of(earlier.label).label_for(fresh.label)
    label = label.model_copy(update={"counts": fresh.label.counts, "facts": fresh.label.facts})
    return earlier.changed(label=label), []


def start(published: Version | None, recipe: Recipe, transform: Artifact) -> Start:
    """From the published model if that can be, or else from scratch with a notice of why."""
    if published is None:
        return Start(recipe)

    def from_scratch(obstacle: str) -> Start:
        notice = f"training started from scratch, not from version {published.number}: {obstacle}"
        return Start(recipe, notices=(notice,))

    try:
        earlier_plan = _plan_of(published)
        train = Artifact.open(published.artifacts["train"].uri)
    except (InputError, DamagedArtifactError):
        return from_scratch("its artifacts are gone")
    if not reuse.same(earlier_plan, Plan.of(transform)):
        return from_scratch("its features are fitted differently")
    # The manifest tells this even of a model whose family is no longer installed, and whose recipe cannot be read.
    earlier_model = train.manifest.details_as(TrainDetails).model
    if earlier_model != recipe.settings.model:
        return from_scratch(f"its model is {earlier_model}")

    earlier = read_recipe(train)
    if earlier.code != recipe.code:
        return from_scratch(f"{recipe.settings.module} has changed")
    obstacle = family_of(recipe.settings).warm_start_obstacle(earlier, train)
    if obstacle:
        return from_scratch(obstacle)
    return Start(earlier.model_copy(update={"settings": recipe.settings}), published.number, train.uri)


def _plan_of(published: Version) -> Plan:
    transform = published.artifacts["transform"]
    return Plan.of(cache.reopen(transform.uri, transform.digest))
