"""Going on from the published model.

A model's weights mean something only with the features that it learnt them on, and a new fit would number the
categories anew. So transform keeps the published plan while that suits the data. train takes the published weights
if it is given that plan, and is asked for the same model.
"""

from dataclasses import dataclass

from shardline.errors import InputError
from shardline.features import reuse
from shardline.features.plan import Plan
from shardline.store import cache
from shardline.store.artifact import Artifact, DamagedArtifactError
from shardline.store.repository import Version
from shardline.training import trained
from shardline.training.recipe import Recipe

_SHAPING = {"mlp": ("hidden",), "tabm": ("hidden", "members", "bins"), "linear": (), "gbdt": ()}
# Every warm start adds trees, so without a limit the model would grow slower each night.
_MOST_ROUNDS = 4000


@dataclass(frozen=True)
class Start:
    recipe: Recipe
    version: int | None = None
    train: str | None = None
    """The artifact with the weights to begin with."""
    notices: tuple[str, ...] = ()


def plan(published: Version, fresh: Plan) -> tuple[Plan, list[str]]:
    """The published plan if it suits the data that `fresh` was fitted on. Otherwise `fresh`, and a notice of why."""
    try:
        earlier = _plan_of(published)
    except (InputError, DamagedArtifactError):
        return fresh, []  # train tells of this.
    if obstacle := reuse.obstacle(earlier, fresh):
        return fresh, [f"the features of version {published.number} cannot be kept: {obstacle}"]
    label = earlier.label.model_copy(update={"counts": fresh.label.counts, "double": fresh.label.double})
    return earlier.changed(label=label), []


def start(published: Version | None, recipe: Recipe, transform: Artifact) -> Start:
    if published is None:
        return Start(recipe)
    try:
        earlier_plan = _plan_of(published)
        train = Artifact.open(published.artifacts["train"].uri)
    except (InputError, DamagedArtifactError):
        obstacle: str | None = "its artifacts are gone"
    else:
        earlier, same = trained.recipe(train), reuse.same(earlier_plan, Plan.of(transform))
        if not (obstacle := _obstacle(earlier, recipe, train) if same else "its features are fitted differently"):
            return Start(earlier.model_copy(update={"settings": recipe.settings}), published.number, train.uri)
    return Start(recipe, notices=(f"training started from scratch, not from version {published.number}: {obstacle}",))


def _plan_of(published: Version) -> Plan:
    transform = published.artifacts["transform"]
    return Plan.of(cache.reopen(transform.uri, transform.digest))


def _obstacle(earlier: Recipe, recipe: Recipe, train: Artifact) -> str | None:
    old, new = earlier.settings, recipe.settings
    if (old.model, old.library) != (new.model, new.library):
        return f"its model is {old.model}" + (f" in {old.library}" if old.model == new.model else "")
    if earlier.code != recipe.code:
        return f"{new.module} has changed"
    for name in _SHAPING.get(new.model, ("options",)):
        if getattr(old, name) != getattr(new, name):
            return f"`train.{name}` has changed"
    if new.model == "gbdt":
        from shardline.training import gbdt

        if gbdt.objective(old) != gbdt.objective(new):
            return "the objective has changed"
        if gbdt.load(train).current_iteration() >= _MOST_ROUNDS:
            return f"it has grown to {_MOST_ROUNDS:,} rounds"
    return None
