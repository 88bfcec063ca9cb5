"""Where Unity Catalog keeps a Delta table that is named as `uc://CATALOG.SCHEMA.TABLE`.

The URI and the variables are deltalake's. Its own client does not tell the location, and asks for the right to write.
"""

import json
import os
import urllib.error
import urllib.request
from http import HTTPStatus
from urllib.parse import quote

from shardline.errors import InputError, SettingError, ShardlineError
from shardline.lakehouse.locations import as_uri

_KEY = ("source", "uri")
_HOST_VARIABLES = ("DATABRICKS_HOST", "DATABRICKS_WORKSPACE_URL", "UNITY_WORKSPACE_URL")
_TOKEN_VARIABLES = ("DATABRICKS_TOKEN", "DATABRICKS_ACCESS_TOKEN", "UNITY_ACCESS_TOKEN")
_USE_A_WAREHOUSE = "read it through a SQL warehouse, with a database URL as the source"
_TIMEOUT_SECONDS = 60


def storage_location(uri: str) -> str:
    name = uri.removeprefix("uc://")
    if name.count(".") != 2:
        raise SettingError(_KEY, f"must be like uc://CATALOG.SCHEMA.TABLE, not {uri}")
    try:
        with urllib.request.urlopen(_request(name), timeout=_TIMEOUT_SECONDS) as answer:
            table = json.load(answer)
    except urllib.error.HTTPError as error:
        raise _refusal(name, error.code) from None
    except OSError as error:
        raise ShardlineError(f"cannot reach Unity Catalog for {uri}: {error}") from None
    except ValueError:  # Its text may quote the token.
        remedy = f"check ${_HOST_VARIABLES[0]} and ${_TOKEN_VARIABLES[0]}"
        raise InputError(f"found no Unity Catalog for {uri}; {remedy}") from None

    if table.get("data_source_format") != "DELTA" or not table.get("storage_location"):
        raise InputError(f"{uri} is a view, or no Delta Lake table; {_USE_A_WAREHOUSE}")
    if table.get("row_filter") or any(column.get("mask") for column in table.get("columns") or ()):
        raise InputError(f"{uri} has a row filter or a column mask, which its files do not show; {_USE_A_WAREHOUSE}")
    return as_uri(table["storage_location"]).rstrip("/")


def _request(name: str) -> urllib.request.Request:
    host = _first_set(_HOST_VARIABLES)
    if host is None:
        remedy = f"set {_HOST_VARIABLES[0]} and {_TOKEN_VARIABLES[0]}"
        raise SettingError(_KEY, f"a uc:// table needs its catalog's address; {remedy}")
    base = host.rstrip("/") if "://" in host else f"https://{host}"
    request = urllib.request.Request(f"{base}/api/2.1/unity-catalog/tables/{quote(name, safe='')}")
    token = _first_set(_TOKEN_VARIABLES)
    if token:
        request.add_unredirected_header("Authorization", f"Bearer {token}")
    return request


def _first_set(variables: tuple[str, ...]) -> str | None:
    for name in variables:
        if os.environ.get(name):
            return os.environ[name].strip()
    return None


def _refusal(name: str, status: int) -> ShardlineError:
    if status == HTTPStatus.NOT_FOUND:
        return SettingError(_KEY, f"Unity Catalog has no table {name}; check its catalog, schema and name")
    problem = f"Unity Catalog answered {status} for {name}"
    if status == HTTPStatus.TOO_MANY_REQUESTS or status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        return ShardlineError(problem)
    return InputError(f"{problem}; check ${_TOKEN_VARIABLES[0]}, and that it may select from the table")
