"""`monitoring.json`: all that monitor found. The manifest's details are its summary."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from shardline.store.details import Metrics, MonitorDetails
from shardline.store.verdict import Check, Status
from shardline.validation.drift import Drift
from shardline.validation.profile import Column
from shardline.wording import counted

Topic = Literal["rows", "predictions", "labels"]

FEWEST_ROWS = 30
"""On fewer rows, or fewer labels, no finding counts."""


class ColumnDrift(BaseModel):
    """One input of the model, or one of its predictions."""

    name: str
    status: Status | None = None
    """Of the worst check on it, if one found something."""
    drift: float | None = None
    limit: float | None = None
    """`max_drift`, or what chance may give to such a batch if that is more."""
    is_limited_by_chance: bool = Field(default=False, exclude=True)
    moves_on: bool = False
    now: Column = Field(exclude=True)
    usual: Column | None = Field(exclude=True)

    def measure(self, moved: Drift, max_drift: float) -> None:
        self.drift = moved.distance
        self.limit = min(1, max(max_drift, moved.noise))
        self.is_limited_by_chance = self.limit > max_drift


class LabelCounts(BaseModel):
    """What became of a second source of labels."""

    rows: int = 0
    without_key: int = 0
    repeated: int = 0
    """Those that a later one of the same key took the place of."""
    unmatched: int = 0
    """Those whose key no row has."""
    rows_without_key: int = 0
    repeated_rows: int = 0
    """The rows whose key an earlier row has too. Each gets the label."""


class Performance(BaseModel):
    """The model on the rows that have a label."""

    rows: int
    dropped: dict[str, int]
    """The other rows, by cause. Those that have no label yet are `unlabelled`."""
    metric: str
    """The one that is compared."""
    interval: tuple[float, float] | None
    """Its 95% interval."""
    metrics: Metrics
    baseline: Metrics
    held_out: Metrics
    """The model's own, from evaluate. Empty if it has none."""


class Findings(MonitorDetails):
    """What `monitor` found."""

    format_version: int = 1
    name: str
    created: str
    source: str
    rows: int
    """How many rows were scored."""
    dropped: dict[str, int]
    """How many rows were left out, by cause."""
    checks: dict[Topic, list[Check]]
    columns: list[ColumnDrift]
    """The drift of each input, and its limit."""
    predictions: list[ColumnDrift]
    """The drift of the predictions, and its limit."""
    performance: Performance | None
    """The metrics on the labelled rows, beside those that the model had when it was tested."""
    labels: LabelCounts | None
    """How the keys of a second source of labels matched."""
    not_compared: list[str]
    """What could not be compared, and why."""
    notices: list[str]
    """The notes that the command would print."""
    warnings: list[str]
    """Signs that the result may be wrong."""
    report: str | None = None
    """The URI of the HTML report."""

    def __repr__(self) -> str:
        return f"<Findings {self.summary}>"

    @property
    def verdict(self) -> str:
        if self.drifted:
            return "drifted"
        if self.judged:
            return "no drift"
        return "too few rows to judge" if self.rows < FEWEST_ROWS else "nothing to compare with"

    @property
    def title(self) -> str:
        """Names the model."""
        return self.name if self.version is None else f"{self.name} version {self.version}"

    @property
    def summary(self) -> str:
        return f"{self.verdict}: {counted(self.rows, 'row')} beside {self.title}"

    @property
    def concerns(self) -> list[str]:
        """The checks that found something but do not count as drift, and then the warnings."""
        checks = [check for checks in self.checks.values() for check in checks]
        texts = [f"accepted: {check.text}" for check in checks if check.status == "accepted"]
        texts += [check.text for check in checks if check.status == "warning"]
        return [*texts, *self.warnings]

    def details(self) -> MonitorDetails:
        return MonitorDetails.model_validate(self.model_dump(include=set(MonitorDetails.model_fields)))

    def as_json(self) -> dict[str, Any]:
        """What `--json` prints."""
        return self.model_dump(mode="json")
