"""Google's two clients for a bigquery:// URL: one runs queries, and one reads tables."""

import json
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import grpc
from google.auth.credentials import AnonymousCredentials
from google.cloud import bigquery
from google.cloud.bigquery_storage import BigQueryReadClient
from google.oauth2 import service_account

from shardline.errors import SettingError, unknown

_KEY = ("source", "uri")
_OPTIONS = ("location", "maximum_bytes_billed", "staging_dataset", "emulator", "storage_emulator")


@dataclass(frozen=True)
class Address:
    """What a URL says."""

    project: str
    dataset: str
    location: str | None = None
    maximum_bytes_billed: str | None = None
    staging_dataset: str | None = None
    emulator: str | None = None
    storage_emulator: str | None = None

    @classmethod
    def parse(cls, url: str) -> "Address":
        parts = urlsplit(url)
        dataset = parts.path.strip("/")
        if not parts.netloc or "/" in dataset:
            raise SettingError(_KEY, "must be like bigquery://PROJECT or bigquery://PROJECT/DATASET")

        options = dict(parse_qsl(parts.query))
        for name in options:
            if name not in _OPTIONS:
                raise SettingError(_KEY, unknown("option", name, _OPTIONS))
        if ("emulator" in options) != ("storage_emulator" in options):
            raise SettingError(_KEY, "`emulator` and `storage_emulator` go together, each as HOST:PORT")
        limit = options.get("maximum_bytes_billed")
        if limit and not limit.isdecimal():
            raise SettingError(_KEY, f"`maximum_bytes_billed` must be a number, not {limit!r}")
        return cls(parts.netloc, dataset, **options)


def open_clients(address: Address, key: str | None) -> tuple[bigquery.Client, BigQueryReadClient]:
    """`key` is a service account's. With none, the clients find Application Default Credentials."""
    if address.emulator is None:
        credentials = _credentials(key) if key else None
        return _query_client(address, credentials), BigQueryReadClient(credentials=credentials)

    query_client = _query_client(address, AnonymousCredentials(), {"api_endpoint": f"http://{address.emulator}"})
    channel = grpc.insecure_channel(address.storage_emulator, [("grpc.max_receive_message_length", -1)])
    transport = BigQueryReadClient.get_transport_class("grpc")(channel=channel)
    return query_client, BigQueryReadClient(transport=transport)


def _query_client(address: Address, credentials: Any, options: dict[str, str] | None = None) -> bigquery.Client:
    defaults = bigquery.QueryJobConfig()
    if address.dataset:
        defaults.default_dataset = f"{address.project}.{address.dataset}"
    if address.maximum_bytes_billed:
        defaults.maximum_bytes_billed = int(address.maximum_bytes_billed)
    return bigquery.Client(
        address.project,
        credentials,
        location=address.location,
        default_query_job_config=defaults,
        client_options=options,
    )


def _credentials(key: str) -> service_account.Credentials:
    try:
        return service_account.Credentials.from_service_account_info(json.loads(key))
    except (ValueError, AttributeError):
        raise SettingError(("source", "password"), "for BigQuery, it must hold a service account's JSON key") from None
