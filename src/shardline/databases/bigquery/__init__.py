"""BigQuery."""

from shardline.spec.source import SourcePlugin


class BigQuery(SourcePlugin):
    name = "bigquery"
