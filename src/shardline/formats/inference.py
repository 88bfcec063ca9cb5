"""TEMPORARY"""

from dataclasses import dataclass
from typing import Any

from shardline.detection.column_types import ColumnTypes


@dataclass(frozen=True)
class TextColumns:
    types: ColumnTypes

    @classmethod
    def of(cls, *arguments: Any, **options: Any) -> "TextColumns":
        return cls(ColumnTypes.detect(*arguments, **options))

    def revised(self, evidence: Any) -> "TextColumns":
        return TextColumns(self.types.revised(evidence) or self.types)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "types":
            raise AttributeError(name)
        name = {"findings": "notices_after_reading", "detected": "answers"}.get(name, name)
        return getattr(self.types if hasattr(self.types, name) else self.types.text_columns, name)
