"""What export writes down about the training rows, and how it is read back for a model of any release."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from shardline.compute import arrays
from shardline.compute.dataset import Chunk, Dataset
from shardline.errors import InputError, ShardlineError
from shardline.export.description import Description, RawColumn
from shardline.export.model import Model
from shardline.scoring import categories, census
from shardline.scoring.categories import CATEGORIES, Categories
from shardline.scoring.census import Census
from shardline.spec.source import ColumnType, SourceSettings
from shardline.store import cache, failures, files
from shardline.store.artifact import Artifact
from shardline.store.details import IngestDetails
from shardline.tables import cells
from shardline.tables.source import had_text_cells
from shardline.tensors import inputs
from shardline.tensors.inputs import Element

if TYPE_CHECKING:
    from shardline.features.plan import Plan

_KINDS: dict[Element, ColumnType] = {
    "text": "string",
    "int": "int",
    "float": "float",
    "bool": "bool",
    "date": "date",
    "time": "timestamp",
}


@dataclass(frozen=True)
class TrainedSource:
    """What a model records of a source that it was trained on: its own, or the table of a join."""

    settings: Mapping[str, Any]
    """As `pinned_source` gives them, with the parameters in the URI filled in."""
    detected: Mapping[str, Any]
    had_text_cells: bool
    columns: Mapping[str, RawColumn]
    """As they were after `derive`."""
    knows_words: bool
    """Whether their `words` come from the rows, and not only from the vocabularies."""


def pinned_source(stored: Mapping[str, Any], ingested: IngestDetails) -> dict[str, Any]:
    """A source's settings as a manifest has them, with what was inferred written down."""
    settings = SourceSettings(**stored)
    source = settings.model_dump(mode="json", exclude_defaults=True) | {"types": ingested.types}
    literal = {*settings.literal, *ingested.detected.get("literal", ())}
    if literal:
        source["literal"] = sorted(literal)
    return source


def source_of(model: Model) -> TrainedSource:
    described = model.description
    return TrainedSource(
        settings=described.source,
        detected=described.detected,
        had_text_cells=had_text_cells(described.text_cells, described.detected),
        columns=_columns_of(model),
        knows_words=bool(described.columns),
    )


def describe_columns(dataset: Dataset, plan: "Plan", known: Mapping[str, Categories]) -> tuple[RawColumn, ...]:
    """Each raw column's type, with what the train split's first, middle and last chunk show of it."""
    texts = [field.name for field in dataset.schema if pa.types.is_string(field.type)]
    words = {name: _words(known[name].values) if name in known else set() for name in texts}
    censuses = defaultdict(list)
    for chunk in sampled_chunks(dataset):
        table = chunk.read(dataset.columns([*texts, *plan.columns]))
        for name in texts:
            words[name] |= _words(arrays.compact(arrays.encoded(table[name])).dictionary)
        for input in plan.inputs:
            censuses[input.column].append(census.count(table, input, known.get(input.column)))

    columns = []
    for field in dataset.schema:
        column = _typed(field)
        if field.name in words:
            column.words = tuple(sorted(words[field.name]))
        total = Census.total(censuses[field.name])
        if total.values:
            column.missing = total.missing / total.values
            column.unknown = total.unknown / total.values if field.name in known else None
        columns.append(column)
    return tuple(columns)


def _columns_of(model: Model) -> dict[str, RawColumn]:
    """A model that records no columns has those that its source's types, its inputs and its categories show."""
    described = model.description
    if described.columns:
        return {column.name: column for column in described.columns}
    columns = {name: RawColumn(name=name, kind=kind) for name, kind in described.source.get("types", {}).items()}
    for input in described.inputs:
        if input.column not in columns or input.column in described.source.get("derive", {}):
            columns[input.column] = RawColumn(name=input.column, kind=_KINDS[input.element], depth=len(input.shape))
    for name, known in (categories_of(model) or {}).items():
        columns[name].words = ("", *sorted(_words(known.values)))  # No vocabulary holds the empty text.
    if described.label.column in columns and described.classes:
        columns[described.label.column].words = tuple(sorted(_words(pa.array(described.classes))))
    return columns


def possible_words(from_text_cells: bool, later: RawColumn) -> tuple[str, ...] | None:
    """Which words like NA a source gave as values, where the record shows only what SQL or a join made of them."""
    if from_text_cells:  # Such a table lets none through.
        return ()
    if any(later.words or ()):
        return ("", *cells.MISSING_TEXT)
    return None


def categories_of(model: Model) -> dict[str, Categories] | None:
    """None for a model that holds no list of them, once the artifact that it was trained on is out of reach."""
    described = model.description
    if described.columns:
        return _stored_categories(model.uri, described.created)
    return _planned_categories(*_transform_of(described))


@lru_cache(maxsize=2)
def _stored_categories(uri: str, created: str) -> dict[str, Categories]:
    path = files.join(uri, CATEGORIES)
    try:
        return categories.from_parquet(files.read(path))
    except (FileNotFoundError, pa.ArrowInvalid):
        raise InputError(f"{path} is damaged or gone; restore it from the model's export") from None


@lru_cache(maxsize=2)
def _planned_categories(uri: str, digest: str) -> dict[str, Categories] | None:
    from shardline.features.plan import Plan

    try:
        with failures.explained():
            transform = Artifact.open(uri)
            return categories.of_plan(Plan.of(transform)) if transform.digest == digest else None
    except (ShardlineError, OSError):
        return None


def _transform_of(described: Description) -> tuple[str, str]:
    transform = described.lineage["transform"]
    return transform["uri"], transform["digest"]


def training_artifact(model: Model) -> Artifact | None:
    """The artifact of ingest or join that a model was trained on, unless it is gone or out of reach."""
    ingest = model.description.lineage["ingest"]
    try:
        with failures.explained():
            artifact = cache.reopen(ingest["uri"], ingest["digest"])
    except (ShardlineError, OSError):
        return None
    return artifact if artifact.digest == ingest["digest"] else None


def sampled_chunks(dataset: Dataset) -> list[Chunk]:
    """The train split's first, middle and last."""
    chunks = dataset.chunks("train")
    return [chunks[place] for place in sorted({0, len(chunks) // 2, len(chunks) - 1})]


def _words(values: pa.Array) -> set[str]:
    """Those of the values that a text file would take for missing."""
    return set(values.filter(arrays.is_among(values, ("", *cells.MISSING_TEXT))).to_pylist())


def _typed(field: pa.Field) -> RawColumn:
    described = inputs.describe(field.type)
    is_duration = pa.types.is_duration(field.type) or pa.types.is_time(field.type)
    if described is None or is_duration:
        return RawColumn(name=field.name, kind=None, duration=is_duration)
    element, shape, _ = described
    has_zone = pa.types.is_timestamp(field.type) and field.type.tz is not None
    kind = "timestamptz" if has_zone else _KINDS[element]
    return RawColumn(name=field.name, kind=kind, depth=len(shape), float32=pa.types.is_float32(field.type))
