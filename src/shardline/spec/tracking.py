"""The `tracking` section."""

from shardline.spec.base import Section


class TrackingSettings(Section):
    """Where runs and published versions are also recorded."""

    mlflow: str | None = None
    """MLflow's tracking URI."""
