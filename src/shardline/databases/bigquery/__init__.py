"""BigQuery, as bigquery://PROJECT/DATASET."""

from shardline.databases.base import Database


class BigQuery(Database):
    name = "bigquery"
    schemes = ("bigquery",)
    extra = "bigquery"
    modules = ("google.cloud.bigquery_storage", "google.cloud.bigquery")
