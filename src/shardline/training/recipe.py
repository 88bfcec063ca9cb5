"""What a model is built from. The trainer and the export build it alike, so only weights need storing."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any, Self, TypeVar

from pydantic import BaseModel, field_serializer

from shardline.compute import usercode
from shardline.spec.train import KEYS_OUTSIDE_CACHE_KEY, TrainSettings

MODEL_KEY = ("train", "model")

State = TypeVar("State", bound=BaseModel)


class Recipe(BaseModel, frozen=True, extra="allow", defer_build=True):
    """Beside its fields it holds the family's own state: what that took from the data before it trained."""

    format_version: int = 1
    settings: TrainSettings
    code: str | None = None
    """The text of the user's module."""

    @field_serializer("settings")
    def _settings_in_full(self, settings: TrainSettings) -> dict[str, Any]:
        return settings.in_full()

    def with_state(self, **state: BaseModel) -> Self:
        return self.model_copy(update=state)

    def state(self, name: str, kind: type[State]) -> State | None:
        """What `with_state` was given under this name."""
        stored = (self.model_extra or {}).get(name)
        return None if stored is None else kind.model_validate(stored)

    def document(self) -> dict[str, Any]:
        """As plain data, without the settings that change no result."""
        document = self.model_dump(mode="json")
        for key in KEYS_OUTSIDE_CACHE_KEY:
            del document["settings"][key]
        return document

    def blaming(self) -> AbstractContextManager[None]:
        """Inside, an error that passes through the user's module is reported with its line."""
        module = self.settings.module
        return usercode.blaming(module, MODEL_KEY) if module else nullcontext()
