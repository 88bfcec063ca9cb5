"""Taking someone else's folder of Parquet where a step expects the artifact of ingest."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import pyarrow as pa

from shardline.errors import InputError, SettingError
from shardline.source_files.file import SourceFile
from shardline.source_files.listing import list_files, path_below
from shardline.sources.reader import Reader, Tally
from shardline.spec.pipeline import Pipeline
from shardline.spec.source import SourceSettings
from shardline.spec.split import SPLITS, SplitSettings
from shardline.steps.ingest import Ingest
from shardline.store.artifact import MANIFEST, Artifact
from shardline.tables.source import Joined, Partition, ReadLog

# What of the `source` section says how to treat rows, rather than where they are or how they are encoded.
_KEPT = {"types", "derive", "where", "max_bad_rows", "partition_size"}


def adopt(pipeline: Pipeline, uri: str) -> tuple[Pipeline, type[Ingest]]:
    """The pipeline and the job that ingest the folder in place of the source."""
    try:
        files = list_files(uri)
    except SettingError as error:
        raise InputError(f"the input ingest: {error.problem}") from None
    for file in files:
        if not file.magic.startswith(b"PAR1"):
            raise InputError(f"{uri} has no {MANIFEST} and is no folder of Parquet either: it holds {file}")
    source = SourceSettings(uri=uri, format="parquet", **pipeline.source.model_dump(include=_KEPT))

    if not _is_split_by_folder(uri, files):
        if "split" not in pipeline.model_fields_set:
            _refuse_to_split_again(uri, files)
        return pipeline.model_copy(update={"source": source}), Ingest
    for file in files:
        if _folder(uri, file.uri) not in SPLITS:
            raise InputError(f"{uri} is split already, so its files must all be in train, validation or test: {file}")
    return pipeline.model_copy(update={"source": source, "split": SplitSettings()}), _IngestByFolder


def _is_split_by_folder(uri: str, files: Sequence[SourceFile]) -> bool:
    """A lone train.parquet is all of someone's table, but a lone train/ is a split."""
    entries = {_folder(uri, file.uri) for file in files}
    if len(entries) > 1 and not entries.isdisjoint(SPLITS):
        return True
    return any(file.folders[:1] == ("train",) for file in files)


def _refuse_to_split_again(uri: str, files: Sequence[SourceFile]) -> None:
    """A split by hash of what Spark's `partitionBy` wrote would train on its test rows."""
    for file in files:
        for folder in file.folders:
            if folder.endswith("=train"):
                column = folder.removesuffix("=train")
                advice = f"set `split: {{column: {column}}}` to keep those splits, or another `split` to make new ones"
                raise InputError(f"{uri} has a folder {folder}; {advice}")


def _folder(uri: str, file: str) -> str:
    """The entry of the folder at `uri` that is or holds the file."""
    return path_below(uri, file).partition("/")[0].removesuffix(".parquet")


@dataclass(frozen=True)
class _FolderReader(Reader):
    """Gives each row to the split whose folder its file is in."""

    @property
    def outputs(self) -> tuple[str, ...]:
        return SPLITS

    @property
    def lasting_identity(self) -> Any:
        return [super().lasting_identity, "split by the folders of", self.settings.uri]

    def joined(self, partitions: Sequence[Partition]) -> Iterator[Joined]:
        for _, of_split in groupby(partitions, lambda partition: _folder(self.settings.uri, partition.origin)):
            yield from super().joined(list(of_split))

    def read(self, partition: Partition, log: ReadLog, tally: Tally) -> Iterator[tuple[str, pa.Table]]:
        split = _folder(self.settings.uri, partition.origin)
        return ((output, table) for output, table in super().read(partition, log, tally) if output == split)


class _IngestByFolder(Ingest):
    def __init__(self, pipeline: Pipeline, inputs: Mapping[str, Artifact]) -> None:
        super().__init__(pipeline, inputs)
        self.reader = _FolderReader.of(self.reader.source, pipeline.source, pipeline.params, None)
