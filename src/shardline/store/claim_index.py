"""A copy, in one file, of the models that a repository's claims name.

Claims never change and remain the record. So the index may lack some, be overwritten by an older one, or be lost.
"""

from dataclasses import dataclass

from pydantic import TypeAdapter, ValidationError

from shardline.store import files

ModelsByClaim = dict[int, list[str]]


@dataclass(frozen=True)
class ClaimIndex:
    uri: str

    def read(self) -> ModelsByClaim:
        """Empty if the file is absent or damaged."""
        try:
            return TypeAdapter(ModelsByClaim).validate_json(files.read(self.uri))
        except (FileNotFoundError, NotADirectoryError, ValidationError):
            return {}

    def write(self, models_by_claim: ModelsByClaim) -> None:
        files.write(self.uri, files.to_json(models_by_claim))
