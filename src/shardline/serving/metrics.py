"""What the server tells Prometheus. No label takes its value from a request."""

from collections.abc import Iterable, Iterator, Mapping

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
"""Names the folder through which workers share their metrics. The client reads it when it is imported."""

_LATENCY_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
_RETIRED_VERSIONS_SHOWN = 3


class Metrics:
    def __init__(self, shared: bool) -> None:
        """With `shared`, a scrape of any worker gives the sums over all of them."""
        self._registry = CollectorRegistry()
        self._source = MultiProcessCollector(None) if shared else self._registry
        self._served: list[str] = []
        self._retired: list[str] = []

        self.requests = self._counter("requests", "Requests for predictions.", "protocol", "version", "status")
        self.rows = self._counter("rows", "Rows that got a prediction.", "version")
        self.unknown = self._counter("unknown_categories", "Values that the model does not know.", "version", "column")
        self.unmatched = self._counter("unmatched_rows", "Rows for which a join found nothing.", "version", "join")
        self.load_failures = self._counter("load_failures", "Failed attempts to follow or to refresh.", "of")
        self.logged_rows = self._counter("logged_rows", "Rows that were written to the request log.")
        self.dropped_log_rows = self._counter("dropped_log_rows", "Rows for which the log's buffer had no room.")
        self.log_failures = self._counter("log_failures", "Failed attempts to write a file of the request log.")
        self.latency = Histogram(
            "shardline_request_seconds",
            "From a request's headers to its prediction.",
            ["protocol", "version"],
            buckets=_LATENCY_BUCKETS,
            registry=self._registry,
        )
        self.loaded = self._gauge("loaded_timestamp_seconds", "When a version and its tables were last read.")
        self._share = self._gauge("version_share", "The share of the requests that a version gets.")

    def show_versions(self, shares: Mapping[str, float]) -> None:
        """Record which versions are served from now on, and the share of each."""
        leaving = [version for version in self._served if version not in shares]
        self._retired = [version for version in [*self._retired, *leaving] if version not in shares]
        self._served = list(shares)
        for version in leaving:
            self._share.labels(version).set(0)
        for version, share in shares.items():
            self._share.labels(version).set(share)
            self.rows.labels(version)

    def exposition(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        """All series but those of versions that were retired long ago, of which each night would add more."""
        forgotten = set(self._retired[:-_RETIRED_VERSIONS_SHOWN])
        families: Iterable[Metric] = self._source.collect()
        for family in families:
            family.samples = [sample for sample in family.samples if sample.labels.get("version") not in forgotten]
            yield family

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"shardline_{name}", meaning, labels, registry=self._registry)

    def _gauge(self, name: str, meaning: str) -> Gauge:
        return Gauge(f"shardline_{name}", meaning, ["version"], registry=self._registry, multiprocess_mode="max")
