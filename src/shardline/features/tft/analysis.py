"""Analysing a `preprocessing_fn` with real tensorflow-transform, on Beam."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

import apache_beam
import pyarrow as pa
import tensorflow_transform as tft
import tensorflow_transform.beam as tft_beam
from tfx_bsl.public import tfxio

from shardline import progress
from shardline.compute.beam import Beam
from shardline.compute.dataset import Chunk, Dataset
from shardline.features.survey import labelled_rows
from shardline.features.tft.columns import Column, record_batch
from shardline.features.tft.tracing import Traced
from shardline.spec.beam import BeamSettings
from shardline.store import files
from shardline.tasks.label import Label

_ROWS_PER_BATCH = 10_000


def analyse(traced: Traced, dataset: Dataset, chunks: list[Chunk], label: Label, beam: Beam, folder: Path) -> list[str]:
    """Leave `transform_fn` and `transformed_metadata` in a local folder. Returns notices."""
    progress.update("analysing with tensorflow-transform")
    # Its workers exchange files through TensorFlow, which knows no object store but GCS. And DaskRunner lacks
    # the combiners that it is built from.
    can_share_files = files.local_path(beam.scratch) is not None or beam.scratch.startswith("gs://")
    remote = can_share_files and not beam.settings.is_local and not beam.settings.is_dask
    with tempfile.TemporaryDirectory(prefix="shardline-") as local_folder:
        work_folder = files.join(beam.scratch, "tft") if remote else local_folder
        runner = beam if remote else Beam(BeamSettings(workers=1), local_folder)
        output = _run(traced, dataset, chunks, label, runner, work_folder)
        for path in files.sizes(output):
            if path.startswith(("transform_fn/", "transformed_metadata/")):
                files.copy(files.join(output, path), str(folder / path))
    if remote or beam.settings.is_local:
        return []
    return [f"tensorflow-transform analysed the data in this process: it cannot on {beam.settings.runner} here"]


def _run(traced: Traced, dataset: Dataset, chunks: list[Chunk], label: Label, beam: Beam, work_folder: str) -> str:
    """Run the analysis, and return the folder that holds its output."""
    output = files.join(work_folder, "output")
    columns = list(traced.columns.values())
    schema = dataset.columns([label.column, *traced.columns])
    specs = {name: column.feature_spec for name, column in traced.columns.items()}
    # This reader reads nothing. It is the public way to learn how tensors are made of a batch's columns.
    reader = tfxio.TFExampleBeamRecord("inmem", [], tft.DatasetMetadata.from_feature_spec(specs).schema)
    batch_schema = record_batch(columns, schema.empty_table()).schema
    config = tfxio.TensorAdapterConfig(batch_schema, reader.TensorRepresentations())

    def build(pipeline: apache_beam.Pipeline) -> None:
        batches = (
            pipeline
            | "Chunks" >> apache_beam.Create(list(enumerate(chunks)), reshuffle=False)
            | "Spread" >> apache_beam.GroupByKey()
            | "Read" >> apache_beam.FlatMapTuple(partial(_read, columns, schema, label))
        )
        with tft_beam.Context(files.join(work_folder, "temp")):
            transform_fn = (batches, config) | tft_beam.AnalyzeDataset(traced.function)
            transform_fn | tft_beam.WriteTransformFn(output)

    beam.run_graph(build)
    return output


def _read(
    columns: Sequence[Column], schema: pa.Schema, label: Label, chunk_number: int, chunks: Iterable[Chunk]
) -> Iterator[pa.RecordBatch]:
    for chunk in chunks:
        table = labelled_rows(chunk, schema, label)
        for start in range(0, len(table), _ROWS_PER_BATCH):
            yield record_batch(columns, table.slice(start, _ROWS_PER_BATCH))
