"""Taking someone else's folder of Parquet where a step expects the artifact of ingest."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from shardline.errors import InputError, SettingError
from shardline.sources.base import Partition, ReadLog
from shardline.sources.listing import list_files
from shardline.sources.reader import Reader, Tally
from shardline.spec.pipeline import Pipeline
from shardline.spec.source import SourceSettings
from shardline.spec.split import SPLITS, SplitSettings
from shardline.steps.ingest import Ingest
from shardline.store.artifact import MANIFEST, Artifact

# What of the `source` section says how to treat rows, rather than where they are or how they are encoded.
_KEPT = {"types", "derive", "where", "max_bad_rows", "partition_size"}


def adopt(pipeline: Pipeline, uri: str) -> tuple[Pipeline, type[Ingest]]:
    """The pipeline and the job that ingest the folder in place of the source."""
    try:
        found = list_files(uri)
    except SettingError as error:
        raise InputError(f"the input ingest: {error.problem}") from None
    if other := next((file for file in found if not file.magic.startswith(b"PAR1")), None):
        raise InputError(f"{uri} has no {MANIFEST} and is no folder of Parquet either: it holds {other}")
    source = SourceSettings(uri=uri, format="parquet", **pipeline.source.model_dump(include=_KEPT))
    folders = {_folder(uri, file.uri): file for file in found}
    if "train" not in folders:
        return pipeline.model_copy(update={"source": source}), Ingest
    if stray := next((file for folder, file in folders.items() if folder not in SPLITS), None):
        raise InputError(f"{uri} has a train folder, so its files must all be in train, validation or test: {stray}")
    return pipeline.model_copy(update={"source": source, "split": SplitSettings()}), _IngestByFolder


def _folder(uri: str, file: str) -> str:
    return file.removeprefix(uri.removeprefix("file://").rstrip("/") + "/").partition("/")[0]


@dataclass(frozen=True)
class _FolderReader(Reader):
    """Gives each row to the split whose folder its file is in."""

    @property
    def outputs(self) -> tuple[str, ...]:
        return SPLITS

    @property
    def identity(self) -> Any:
        return [super().identity, "split by the folders of", self.settings.uri]

    def read(self, partition: Partition, log: ReadLog, tally: Tally) -> Iterator[tuple[str, pa.Table]]:
        split = _folder(self.settings.uri, partition.origin)
        return ((output, table) for output, table in super().read(partition, log, tally) if output == split)


class _IngestByFolder(Ingest):
    def __init__(self, pipeline: Pipeline, inputs: Mapping[str, Artifact]) -> None:
        super().__init__(pipeline, inputs)
        self._reader = _FolderReader.of(self._reader.source, pipeline.source, pipeline.params, None)
