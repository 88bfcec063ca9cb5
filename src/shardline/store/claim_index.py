"""A copy, in one file, of the models that a repository's claims name.

Claims never change and remain the record. So the index may lack some, be overwritten by an older one, or be lost.
"""

from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, ValidationError

from shardline.store import files

ModelsByClaim = dict[int, list[str]]


class _Stored(BaseModel):
    format_version: Literal[1] = 1
    claims: ModelsByClaim


@dataclass(frozen=True)
class ClaimIndex:
    uri: str

    def read(self) -> ModelsByClaim:
        """Empty if the file is absent, damaged or of another version."""
        try:
            return _Stored.model_validate_json(files.read(self.uri)).claims
        except (FileNotFoundError, NotADirectoryError, ValidationError):
            return {}

    def write(self, models_by_claim: ModelsByClaim) -> None:
        files.write(self.uri, files.to_json(_Stored(claims=models_by_claim).model_dump(mode="json")))
