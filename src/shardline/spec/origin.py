"""Where and how each setting was written, which the checked settings no longer show."""

from dataclasses import dataclass, field

from shardline.errors import InputError, Key, SettingError
from shardline.spec.urls import redacted


@dataclass
class Origin:
    file: str = ""
    places: dict[Key, str] = field(default_factory=dict)
    """FILE:LINE:COLUMN for a key in the file, and `--set` for one that was overridden."""
    typed_urls: dict[Key, str] = field(default_factory=dict)
    """The settings whose file URL was written with a secret in it, each with what is left of the URL."""

    def place(self, key: Key) -> str:
        """The place of `key`, or else of the nearest section around it."""
        for length in range(len(key), 0, -1):
            if key[:length] in self.places:
                return self.places[key[:length]]
        return self.file

    def override(self, key: Key) -> None:
        """Note that `key`, and so all below it, now comes from `--set`."""
        self.places = {known: place for known, place in self.places.items() if known[: len(key)] != key}
        self.places[key] = "--set"

    def error(self, problems: list[SettingError]) -> InputError:
        """One error with a line for each problem, which starts with its place."""
        lines = []
        for problem in problems:
            place = self.place(problem.key)
            lines.append(f"{place}: {problem}" if place else str(problem))
        return InputError(redacted("\n".join(lines)))
