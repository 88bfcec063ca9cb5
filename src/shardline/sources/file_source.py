"""What sources that are made of files share."""

from collections.abc import Collection, Sequence
from typing import Any

from shardline.errors import InputError, SettingError, unknown
from shardline.sources.base import P, Source
from shardline.sources.listing import SourceFile, concurrently
from shardline.spec.source import SourceSettings


class FileSource(Source[P]):
    def __init__(self, files: Sequence[SourceFile], settings: SourceSettings) -> None:
        self.files, self.settings = list(files), settings

    def fingerprint(self) -> Any:
        return concurrently(lambda file: file.fingerprint, self.files)

    def __getstate__(self) -> dict[str, Any]:
        # Each partition carries its own file, so the whole list need not travel with every task.
        return {**self.__dict__, "files": []}


def check_same_columns(file: SourceFile, names: Collection[str], first: SourceFile, known: Collection[str]) -> None:
    lacks, adds = [name for name in known if name not in names], [name for name in names if name not in known]
    if lacks or adds:
        differences = [
            f"{verb} {', '.join(map(repr, some[:5]))}" for verb, some in (("lacks", lacks), ("adds", adds)) if some
        ]
        raise InputError(f"{file} does not have the columns of {first}: it {' and '.join(differences)}")


def check_named_columns(settings: SourceSettings, names: Collection[str]) -> None:
    for name in settings.types:
        if name not in names:
            hint = "is derived; cast it in its expression" if name in settings.derive else None
            raise SettingError(("source", "types", name), hint or unknown("column", name, names))
    for index, name in enumerate(settings.literal):
        if name not in names:
            raise SettingError(("source", "literal", index), unknown("column", name, names))
