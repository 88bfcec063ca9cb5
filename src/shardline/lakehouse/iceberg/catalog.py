"""An Iceberg table's metadata from a catalog, named as `iceberg://CATALOG/NAMESPACE.TABLE`.

A catalog's address and secrets are in pyiceberg's own configuration. They are used here, and go nowhere else.
"""

import re
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing
from typing import Any
from urllib.parse import unquote

from pyiceberg import exceptions
from pyiceberg.catalog import load_catalog
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.utils.config import Config

from shardline.errors import InputError, SettingError, ShardlineError, unknown
from shardline.lakehouse.iceberg.store_io import StoreIO
from shardline.lakehouse.messages import LONGEST_CAUSE, one_line

_KEY = ("source", "uri")
# A reader must not create a SQL catalog's tables, nor use other clients than the stores' own.
_READ_ONLY = {"init_catalog_tables": "false", "py-io-impl": f"{StoreIO.__module__}.{StoreIO.__name__}"}
_SECRET_KEY = re.compile(r"token|secret|password|credential|key|authorization", re.IGNORECASE)
_SECRET_IN_URL = re.compile(r"://[^:/]*:(.*)@|(?:token|secret|password|key)=([^&;]*)", re.IGNORECASE)
_MAY_PASS = (exceptions.ServerError, exceptions.ServiceUnavailableError, exceptions.TooManyRequestsError, OSError)


def table_metadata(uri: str) -> TableMetadata:
    name, _, path = uri.removeprefix("iceberg://").partition("/")
    identifier = tuple(re.split(r"[./]", path.rstrip("/")))
    if len(identifier) < 2 or not all(identifier):
        raise SettingError(_KEY, f"must be like iceberg://CATALOG/NAMESPACE.TABLE, not {uri}")
    config = Config()
    settings: Any = config.get_catalog_config(name)
    if settings is None:
        remedy = f"set PYICEBERG_CATALOG__{name.upper()}__URI, or add it to .pyiceberg.yaml"
        raise SettingError(_KEY, f"{unknown('catalog', name, config.get_known_catalogs())} ({remedy})")
    try:
        with closing(load_catalog(name, **(settings | _READ_ONLY))) as catalog:
            return catalog.load_table(identifier).metadata
    except (exceptions.NoSuchTableError, exceptions.NoSuchNamespaceError):
        problem = f"the catalog {name!r} has no table {'.'.join(identifier)}"
        raise SettingError(_KEY, f"{problem}; check its namespace and name") from None
    except Exception as error:  # Each kind of catalog raises its own client's errors, which may quote its settings.
        cause = _without_secrets(one_line(error), settings)
        problem = f"cannot read {uri} from its catalog: {cause[:LONGEST_CAUSE]}"
        if _may_pass(error):
            raise ShardlineError(problem) from None
        raise InputError(f"{problem}; check the settings of the catalog {name!r}") from None


def _may_pass(error: Exception) -> bool:
    """Whether a retry may go right."""
    if isinstance(error, FileNotFoundError | PermissionError):
        return False
    # Thrift's and SQLAlchemy's errors go by name, because those libraries are optional.
    if type(error).__name__ == "OperationalError":
        is_local_file = isinstance(getattr(error, "orig", None), sqlite3.Error)
        return not is_local_file
    return isinstance(error, _MAY_PASS) or type(error).__name__ == "TTransportException"


def _without_secrets(text: str, settings: Mapping[str, Any]) -> str:
    secrets = [secret for secret in _secrets(settings) if secret]
    for secret in sorted(secrets, key=len, reverse=True):  # The longest first, since it may hold another.
        text = text.replace(secret, "***")
    return text


def _secrets(settings: Mapping[str, Any]) -> Iterator[str]:
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from _secrets(value)
        elif _SECRET_KEY.search(key):
            # By its parts, since a message may quote half of `ID:SECRET`, or escape a line break.
            yield from re.split(r"[\s:]", str(value))
        else:
            for match in _SECRET_IN_URL.finditer(str(value)):
                secret = match[1] or match[2] or ""
                yield secret
                yield unquote(secret)
