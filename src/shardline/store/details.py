"""What each step's manifest tells of its artifact, beyond what all manifests do.

`Manifest.details` stores one of these as plain data, and `Manifest.details_as` reads it back. A field that an earlier
release did not write has a default.
"""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

Metrics = dict[str, float | None]
"""A metric that the rows do not define is None."""


class Details(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    def stored(self) -> dict[str, Any]:
        return self.model_dump(exclude_unset=True)


class TableVersionDetails(Details):
    """The version of a Delta Lake or Iceberg table that was read."""

    format: str
    version: str
    committed: str | None


class IngestDetails(Details):
    source: str
    """Its URI, with the parameters filled in."""
    fingerprint: str
    params: dict[str, Any]
    read: int
    """The rows that were read: those of the splits, and those that were dropped."""
    partitions: int
    reused_partitions: int
    columns: dict[str, str]
    """Arrow's name for each column's type, after `derive`."""
    types: dict[str, str]
    """The `source.types` that would pin the source's own columns."""
    unseen: list[str]
    """Columns that are text only because no value of theirs was seen."""
    detected: dict[str, Any]
    """What detection answered, as keys of `source`."""
    text_cells: bool | None = None
    """Whether the source was a table of untyped cells, like a CSV file."""
    derived_from: dict[str, list[str]]
    """The columns that each derived column reads."""
    table: TableVersionDetails | None = None


class Ages(Details):
    """The seconds from the latest row that a join saw to `at`. The two in the middle are estimates."""

    min: float
    median: float
    p95: float
    max: float


class Matches(Details):
    rows: int
    matched: int
    """Those for which their table has a row, or for aggregates one in the longest window, whatever the conditions."""
    without_key: int
    """Those that lack the key or `at`, and so match nothing."""
    ages: Ages | None
    """None for a lookup, and where nothing matched."""


class TimeSpan(Details):
    """The least and the greatest value of a column of times, in seconds since 1970."""

    first: float
    last: float


class JoinResult(Details):
    kind: Literal["lookup", "as-of", "window"]
    columns: list[str]
    """Those that it added."""
    their_rows: int
    their_table: IngestDetails
    their_times: TimeSpan | None = None
    """Those of their `time`. None for a lookup, and where no row has one."""
    whole: Matches
    splits: dict[str, Matches]
    last_days: Matches | None = None
    """Of the rows of the last two days in UTC, by `at` or else by `split.time`. None if they have no such time."""


class JoinDetails(IngestDetails):
    """Later steps read these as ingest's. The columns and the partitions are the join's own, and the rest ingest's."""

    joins: dict[str, JoinResult] = {}


class ValidateDetails(Details):
    drift: dict[str, float | None] = {}
    """Each column's distance from the published model's data."""
    moving: list[str] = []
    """Columns whose values move on every night by their nature."""
    parts: int = 0
    """The pieces in which the rows were summarised: as a rule, the input's files."""
    reused_parts: int = 0
    """Those that were not read, since an earlier run had summarised them."""


class TransformDetails(Details):
    label: dict[str, Any]
    features: list[str]
    reused_plan: bool
    reused_shards: int
    parts: int = 0
    """As in `ValidateDetails`."""
    reused_parts: int = 0
    """Those that were not read to fit the label and the features. Every part is read to write the shards."""


class ValidationMetrics(Details):
    """Of the first step that has the trained model loaded: train, or export if that takes a process of its own."""

    validation_metrics: Metrics = {}


class TrainDetails(ValidationMetrics):
    model: str
    """The model that was kept."""
    candidates: dict[str, float]
    """The validation loss of each that was trained."""
    warm_start: int | None
    """The published version that training went on from."""
    best_epoch: int | None
    best_loss: float | None
    batch_size: int | None
    parameters: int


class Parity(Details):
    """How closely each format matches the trainer."""

    rows: int
    tolerance: float
    largest_difference: dict[str, float]
    stand_ins: dict[str, str] = {}
    """For each format that its own runtime did not run: what did."""


class ExportDetails(ValidationMetrics):
    parity: Parity


class PublishedMetrics(Details):
    """The published model, on those of tonight's rows that it was not trained on."""

    version: int
    rows: int
    metrics: Metrics


class EvaluateDetails(Details):
    split: str
    rows: int
    format: str
    """The export that was scored."""
    metric: str
    """The one that the gates compare."""
    weight: str | None = None
    """The column by which the rows were weighted."""
    threshold: float | None = None
    """From which probability the model's label is positive, if `decision` set that."""
    metrics: Metrics
    baseline: Metrics
    intervals: dict[str, tuple[float, float] | None] = {}
    published: PublishedMetrics | None = None


class PublishDetails(Details):
    version: int
    model: str
    """The version's URI."""
    metrics: Metrics


class PredictDetails(Details):
    reused_partitions: int
    reused_files: int
    columns: dict[str, dict[str, Any]] = {}
    """For each input, the values that were missing, unknown or respelled."""
    contributions: dict[str, float] = {}
    """With `explain`: each input's mean absolute contribution, the largest first."""
    joins: dict[str, JoinResult] = {}
    """Those that were run."""
    table: TableVersionDetails | None = None


class MonitorDetails(Details):
    drifted: bool
    """Whether the rows or the predictions have drifted, or the model does clearly worse on their labels."""
    reasons: list[str]
    """A sentence for each such finding."""
    drifted_columns: list[str] = []
    """The columns and joins among those findings, by the names under which `gates.accept` takes them."""
    judged: bool
    """False if the rows were too few to show drift, or the model has nothing to compare them with."""
    model: str
    """The URI of the version or the export that was monitored."""
    version: int | None
    """Its number, if it is a published version."""
    metrics: Metrics = {}
    """The model's metrics on the rows that have a label."""
