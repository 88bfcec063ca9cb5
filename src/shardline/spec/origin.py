"""Where each setting was written, for error messages."""

from dataclasses import dataclass, field

from shardline.errors import InputError, Key, SettingError
from shardline.spec.urls import redacted


@dataclass
class Origin:
    file: str = ""
    places: dict[Key, str] = field(default_factory=dict)

    def place(self, key: Key) -> str:
        """The place of `key`, or else of the nearest section around it."""
        for length in range(len(key), 0, -1):
            if key[:length] in self.places:
                return self.places[key[:length]]
        return self.file

    def override(self, key: Key) -> None:
        self.places = {known: place for known, place in self.places.items() if known[: len(key)] != key}
        self.places[key] = "--set"

    def error(self, problems: list[SettingError]) -> InputError:
        lines = (": ".join(filter(None, [self.place(problem.key), str(problem)])) for problem in problems)
        return InputError(redacted("\n".join(lines)))
