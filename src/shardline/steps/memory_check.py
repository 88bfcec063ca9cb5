"""Finding out, before a model is trained, whether it fits in the memory that the train step can have."""

from collections.abc import Mapping, Sequence

from shardline.compute.free_memory import Room, least_room
from shardline.errors import SettingError
from shardline.features.schema import Schema
from shardline.models.base import family_of
from shardline.shards.loading import Shards
from shardline.spec.pipeline import Pipeline
from shardline.spec.pod import memory_in_bytes
from shardline.spec.train import TrainSettings
from shardline.training.recipe import MODEL_KEY, Recipe
from shardline.wording import counted

PROCESS_BYTES = 150_000_000
"""What a train step or one of its workers holds before it has read a row."""


def check_ahead(
    pipeline: Pipeline, candidates: Sequence[TrainSettings], schema: Schema, rows: Mapping[str, int]
) -> None:
    """Refuse, before the shards are written, a table on which no candidate can be trained."""
    reasons = [_shortage(pipeline, settings, schema, rows, None, pipeline.trains_here) for settings in candidates]
    if all(reasons):
        raise SettingError(MODEL_KEY, f"{candidates[0].model} {reasons[0]}")


def shortages(pipeline: Pipeline, recipes: Sequence[Recipe], shards: Shards) -> dict[str, str]:
    """The shortage of each model that does not fit, by its name. It is an error if none fits."""
    reasons = {recipe.settings.model: shortage(pipeline, recipe, shards) for recipe in recipes}
    if all(reasons.values()):
        model = recipes[0].settings.model
        raise SettingError(MODEL_KEY, f"{model} {reasons[model]}")
    return {model: reason for model, reason in reasons.items() if reason}


def shortage(pipeline: Pipeline, recipe: Recipe, shards: Shards) -> str | None:
    """In the train step: the need, the room and the remedies, as what follows the model's name. None if it fits."""
    return _shortage(pipeline, recipe.settings, shards.schema, shards.rows, recipe, trains_here=True)


def _shortage(
    pipeline: Pipeline,
    settings: TrainSettings,
    schema: Schema,
    rows: Mapping[str, int],
    recipe: Recipe | None,
    trains_here: bool,
) -> str | None:
    needed = family_of(settings).memory_needed(schema, rows, recipe)
    if not needed:
        return None
    remedies = ["take fewer rows with `source.where`, or fewer columns with `features.exclude`"]
    if settings.options:
        remedies.append("ask for a smaller model in `train.options`")
    if settings.launcher == "local" and settings.workers > 1:
        needed = settings.workers * (needed + PROCESS_BYTES)
        remedies.append(f"lower `train.workers`, as each of the {settings.workers} holds a copy")
    room = min(_rooms(pipeline, settings, trains_here), key=lambda room: room.bytes, default=None)
    if room is None or needed <= room.bytes:
        return None

    table = f"{counted(rows['train'] + rows['validation'], 'row')} of {counted(len(schema.inputs), 'feature')}"
    remedies = [room.remedy, *remedies, "or train a network such as `mlp`, which streams its rows"]
    return (
        f"needs about {_gigabytes(needed)} of memory for {table}, and the room {room.limit} is "
        f"{_gigabytes(room.bytes)}; {'; '.join(remedies)}"
    )


def _rooms(pipeline: Pipeline, settings: TrainSettings, trains_here: bool) -> list[Room]:
    """Under each limit that is known in this process."""
    if settings.launcher != "local":
        return _room_in_pod(settings.kubernetes.memory, "train.kubernetes.memory")
    if pipeline.trains_here:  # A local run has no pod, so a file that is sized for a cluster runs on a larger machine.
        return [least_room()]
    rooms = _room_in_pod(pipeline.resources.of("train").memory, "resources.steps.train.memory")
    if trains_here:
        rooms.append(least_room())
    return rooms


def _room_in_pod(memory: str | None, key: str) -> list[Room]:
    if memory is None:
        return []
    return [Room(max(0, memory_in_bytes(memory) - PROCESS_BYTES), f"in a pod of {memory}", f"raise `{key}`")]


def _gigabytes(amount: int) -> str:
    return f"{amount / 1e9:,.2f} GB"
