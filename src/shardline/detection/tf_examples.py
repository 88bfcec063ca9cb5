"""The explicit settings for TFRecord files: the features' forms, guessed from the first records and revised by all."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from shardline.detection.base import Detection
from shardline.errors import InputError
from shardline.source_files.file import SourceFile
from shardline.spec.source import SourceSettings
from shardline.tables import feature_forms
from shardline.tables.column_names import absence_notices, absent_columns, check_named_columns, selected
from shardline.tables.feature_forms import Form
from shardline.tables.source import Observations


@dataclass(frozen=True, kw_only=True)
class ExampleDetection(Detection):
    """It takes the observations of `formats.tfrecord.reader`, whose partitions are the files."""

    forms: Mapping[str, Form]
    absent: Sequence[str]
    """Columns that the settings name, and that no record has had."""

    @classmethod
    def detect(cls, files: Sequence[SourceFile], given: SourceSettings, sampled: Mapping[str, Form]) -> Self:
        if not sampled:
            raise InputError(f"{files[0]} has no features")
        check_named_columns(given, [*sampled, *absent_columns(given, sampled)])
        return cls._of_forms(files, given, {name: sampled[name] for name in selected(given, sorted(sampled))})

    @classmethod
    def _of_forms(cls, files: Sequence[SourceFile], given: SourceSettings, forms: Mapping[str, Form]) -> Self:
        absent = selected(given, absent_columns(given, forms))
        return cls(files=files, given=given, notices=absence_notices(absent, forms), forms=forms, absent=absent)

    def answers(self) -> dict[str, Any]:
        return {}

    def revised(self, observations: Sequence[Observations | None]) -> Self | None:
        forms = self.forms
        for file, observed in zip(self.files, observations, strict=True):
            if observed and "forms" in observed:
                seen = {name: Form(*form) for name, form in observed["forms"].items()}
                forms = feature_forms.joined(forms, seen, file)
        return None if forms == self.forms else self._of_forms(self.files, self.given, forms)
