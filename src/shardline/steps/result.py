"""What a caller gets back from one step."""

from dataclasses import dataclass
from typing import Any

from shardline.store.artifact import Manifest

_DETAILS_IN_JSON = (
    "metrics",
    "baseline",
    "validation_metrics",
    "version",
    "model",
    "drifted",
    "reasons",
    "drifted_columns",
    "judged",
)


@dataclass(frozen=True)
class StepResult:
    """A step's artifact, and how this run came by it."""

    uri: str
    """The artifact's folder."""
    cached: bool
    """Whether it came from the cache."""
    seconds: float
    """How long the step took in this run."""
    manifest: Manifest
    """The artifact's `manifest.json`."""
    report: str | None = None
    """For a step that ran by itself: the URI of its run's report."""

    @property
    def rows(self) -> dict[str, int]:
        """How many rows it holds, by split."""
        return self.manifest.rows

    def as_json(self) -> dict[str, Any]:
        """What `--json` prints."""
        manifest = self.manifest
        details = {name: value for name, value in manifest.details.items() if name in _DETAILS_IN_JSON}
        return {
            "uri": self.uri,
            "cached": self.cached,
            "seconds": round(self.seconds, 2),
            "summary": manifest.summary,
            "rows": dict(manifest.rows),
            "dropped": dict(manifest.dropped),
            "notices": manifest.remarks,  # With the warnings, since programs look for those here too.
            "warnings": manifest.concerns,
            **details,
        }
