"""The explicit settings for files of delimited text.

Three things are assumed so that no partition waits for another, and are checked against what all of them observe:
that a partition can tell where its first record starts, that a long file has no footer, and that the first rows show
the columns' types.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import pyarrow as pa

from shardline.detection import notices
from shardline.detection.base import Detection, agreed
from shardline.detection.column_types import ColumnTypes
from shardline.detection.encoding import misreading_remark
from shardline.detection.footer import Footer, detect_footer, may_be_footer
from shardline.detection.text_dialect import DetectedDialect, detect_dialect
from shardline.detection.text_sampler import TextSampler
from shardline.errors import NoRowsError
from shardline.source_files.file import SourceFile
from shardline.spec.source import SourceSettings
from shardline.spec.text import DelimitedSettings
from shardline.store.files import concurrently
from shardline.tables.column_names import check_named_columns, check_same_columns, selected
from shardline.tables.layouts import Dialect
from shardline.tables.source import Observations

_SAMPLE = 2**20
_SAMPLE_FILES = 100


@dataclass(frozen=True)
class TextFile:
    """The explicit settings for one file."""

    file: SourceFile
    dialect: Dialect
    footer: Footer | None
    """None while it is only assumed that there is none."""
    last_start: int | None
    """The offset after which no partition may start. None if the file is one partition."""

    @property
    def footer_lines(self) -> int:
        return self.footer.lines if self.footer else 0


@dataclass(frozen=True, kw_only=True)
class TextDetection(Detection):
    """The detected settings of delimited files, revised by what `formats.csv.reader` observes."""

    text_files: Mapping[str, TextFile]
    """By name."""
    types: ColumnTypes
    dialect_answers: dict[str, Any]
    sampler: TextSampler

    @classmethod
    def detect(cls, files: Sequence[SourceFile], given: SourceSettings, sampler: TextSampler) -> Self:
        text_settings = given.part(DelimitedSettings)
        first = detect_dialect(files[0], text_settings, given.null_values)
        others = concurrently(lambda file: detect_dialect(file, text_settings, given.null_values, first), files[1:])
        filled: dict[SourceFile, DetectedDialect] = {}
        remarks = []
        for file, detected in zip(files, [first, *others], strict=True):
            if detected is None:
                remarks.append((file, "is empty"))
            else:
                filled[file] = detected
                remarks += [(file, remark) for remark in detected.remarks]
        if not filled:
            likewise = ", like all the other files" if len(files) > 1 else ""
            raise NoRowsError(f"{files[0]} is empty{likewise}")
        names = _shared_names(filled, given)

        def settle(file: SourceFile) -> TextFile:
            return _text_file(file, filled[file], text_settings.skip_footer, given.partition_size, sampler)

        text_files = concurrently(settle, list(filled))
        types = ColumnTypes.detect(_sample(text_files, names, sampler), given, text_files[0].dialect.delimiter)
        return cls(
            files=list(filled),
            given=given,
            notices=[*notices.of_files(remarks), *types.notices],
            text_files={str(text_file.file): text_file for text_file in text_files},
            types=types,
            dialect_answers=agreed([detected.answers for detected in filled.values()]),
            sampler=sampler,
        )

    def answers(self) -> dict[str, Any]:
        return self.dialect_answers | self.types.answers()

    def revised(self, observations: Sequence[Observations | None]) -> Self | None:
        """Revise one thing at a time: where partitions start, then footers, then types.

        Types come last, because the first row that shows the order of a date decides it.
        """
        trusted, tangled = _check_starts(observations)
        if tangled:
            unsplit = {name: replace(self.text_files[name], last_start=None) for name in tangled}
            causes = [f"{name} was read by one worker: its quotes hide where rows start" for name in tangled]
            return replace(self, text_files={**self.text_files, **unsplit}, notices=[*self.notices, *causes])
        with_footers = {str(text_file.file): text_file for text_file in self._late_footers(trusted)}
        if with_footers:
            return replace(self, text_files={**self.text_files, **with_footers})
        types = self.types.revised(trusted)
        return None if types is None else replace(self, types=types)

    def notices_after_reading(self, observations: Sequence[Observations]) -> list[str]:
        misread: dict[str, str] = {}
        footers: dict[str, list[str]] = {}
        for observed in observations:
            if "misread" in observed:
                misread.setdefault(observed["file"], observed["misread"])
            if "footer" in observed:
                footers[observed["file"]] = observed["footer"]

        remarks = []
        for name, text_file in sorted(self.text_files.items()):
            if name in misread:
                remarks.append((name, misreading_remark(misread[name], text_file.dialect.encoding)))
            remarks += [(name, remark) for remark in notices.skipped_below(footers.get(name, ()), "line")]
            if text_file.footer and text_file.footer.remark:
                remarks.append((name, text_file.footer.remark))
        return [*notices.of_files(remarks), *self.types.notices_after_reading(observations)]

    def _late_footers(self, observations: Sequence[Observations]) -> Iterator[TextFile]:
        """The long files whose last lines turn out to be a footer, or to need a remark."""
        for observed in observations:
            text_file = self.text_files[observed["file"]]
            if text_file.footer is None and "last_line" in observed and may_be_footer(observed["last_line"]):
                footer = detect_footer(text_file.file, text_file.dialect, self.sampler)
                if footer != Footer():
                    yield replace(text_file, footer=footer)


def _shared_names(dialects: Mapping[SourceFile, DetectedDialect], given: SourceSettings) -> list[str]:
    """The columns to read, which all files must have."""
    first_file, first = next(iter(dialects.items()))
    check_named_columns(given, first.dialect.names)
    names = selected(given, first.dialect.names)
    for file, detected in dialects.items():
        if detected.dialect.names != first.dialect.names:
            check_same_columns(file, selected(given, detected.dialect.names), first_file, names)
    return names


def _text_file(
    file: SourceFile, detected: DetectedDialect, skip_footer: int | None, partition_size: int, sampler: TextSampler
) -> TextFile:
    dialect = detected.dialect
    footer = None
    if skip_footer is not None:
        footer = Footer(skip_footer)
    elif detected.last_line is not None:
        footer = detect_footer(file, dialect, sampler) if may_be_footer(detected.last_line) else Footer()
    elif sampler.ends_soon(file, dialect):
        footer = detect_footer(file, dialect, sampler)

    last_start = None
    if file.size > partition_size:
        most_footer_lines = 1 if skip_footer is None else skip_footer
        last_start = sampler.last_start(file, dialect, most_footer_lines)
    return TextFile(file, dialect, footer, last_start)


def _sample(text_files: Sequence[TextFile], names: Sequence[str], sampler: TextSampler) -> pa.Table:
    """The cells of the source's first megabyte."""
    tables = []
    bytes_left = _SAMPLE
    for text_file in text_files[:_SAMPLE_FILES]:
        cells, size = sampler.first_cells(text_file.file, text_file.dialect, text_file.footer_lines, bytes_left)
        tables.append(cells.select(names))
        bytes_left -= size
        if bytes_left <= 0:
            break
    return pa.concat_tables(tables)


def _check_starts(observations: Sequence[Observations | None]) -> tuple[list[Observations], list[str]]:
    """The observations that can be trusted, and the files in which a partition started within a record.

    Only a partition that starts at the top, or where a trusted one ended, has read real cells.
    """
    trusted = []
    tangled: dict[str, None] = {}
    trusted_end = None
    for observed in observations:
        if observed and (observed["is_top"] or observed["start"] == trusted_end):
            trusted.append(observed)
            trusted_end = observed.get("end")
            continue
        if observed and trusted_end is not None:
            tangled[observed["file"]] = None
        trusted_end = None
    return trusted, list(tangled)
