"""For a family that holds other families, as an ensemble does. Each member is a folder of the holder's artifact."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from shardline.models.base import family_of, load_model
from shardline.models.fit import RECIPE, Fit
from shardline.training.recipe import Recipe

if TYPE_CHECKING:
    from shardline.models.offers import Predictor, Stored
    from shardline.spec.train import TrainSettings
    from shardline.training.assignment import Assignment
    from shardline.training.model_spec import ModelSpec


@dataclass(frozen=True)
class Member:
    name: str
    """Tells it from the holder's other members."""

    def train(self, settings: TrainSettings, holder: Assignment) -> Fit:
        """Train it from scratch on the holder's data. `TrainSettings.for_family` gives settings for it."""
        from shardline.shards.loading import Shards
        from shardline.store.files import join

        family = family_of(settings)
        recipe = family.prepare(Recipe(settings=settings, code=holder.recipe.code), Shards(holder.shards))
        changes = {"recipe": recipe, "folder": join(holder.folder, self.name), "start": None}
        return family.train(holder.model_copy(update=changes))

    def files(self, fit: Fit) -> dict[str, bytes]:
        """What the holder adds to its own `Fit.files`."""
        return {self._path(path): content for path, content in fit.contents().items()}

    def load(self, holder: Stored, spec: ModelSpec) -> Predictor:
        from shardline.store.documents import parse_document

        stored = _Folder(holder, self._path(""))
        recipe = parse_document(Recipe, stored.read(RECIPE), self._path(RECIPE))
        return load_model(recipe, spec, stored)

    def _path(self, path: str) -> str:
        return f"members/{self.name}/{path}"


@dataclass(frozen=True)
class _Folder:
    stored: Stored
    prefix: str

    def read(self, path: str) -> bytes:
        return self.stored.read(self.prefix + path)
