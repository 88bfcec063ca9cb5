"""From Airflow connections to the environment variables that the stores' clients and the sources read."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from airflow.sdk import Connection
from airflow.sdk.exceptions import AirflowNotFoundException

from shardline.errors import InputError
from shardline.orchestration.step_sources import Password
from shardline.spec.secrets import PASSWORD_PREFIX, PASSWORD_VARIABLE

_SECRET_VARIABLES = (PASSWORD_VARIABLE, "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")


def environment(connections: Sequence[str], passwords: Sequence[Password]) -> dict[str, str]:
    """The variables for the stores' connections, and for each password that a connection holds."""
    variables: dict[str, str] = {}
    for name in connections:
        connection = _get(name)
        if connection.conn_type not in _VARIABLES_BY_TYPE:
            raise InputError(
                f"connection {name!r} is of type {connection.conn_type}, and `connections` takes "
                f"{' and '.join(_VARIABLES_BY_TYPE)}; name a database's connection in its source's `password`"
            )
        values = _VARIABLES_BY_TYPE[connection.conn_type](connection)
        variables |= {variable: str(value) for variable, value in values.items() if value}
    for password in passwords:
        if password.reference.airflow_connection:
            variables[password.variable] = _password_in(password.reference.airflow_connection)
    return variables


def masked(line: str, variables: Mapping[str, str]) -> str:
    """A line of the log without the secrets. Airflow masks them too, but not under `airflow dags test`."""
    secrets = [value for name, value in variables.items() if _is_secret(name)]
    for secret in sorted(secrets, key=len, reverse=True):  # One may be a part of another.
        line = line.replace(secret, "***")
    return line


def _is_secret(variable: str) -> bool:
    return variable in _SECRET_VARIABLES or variable.startswith(PASSWORD_PREFIX)


def _password_in(name: str) -> str:
    password = _get(name).password
    if not password:
        raise InputError(f"connection {name!r} has no password")
    return password


def _get(name: str) -> Connection:
    try:
        return Connection.get(name)
    except AirflowNotFoundException:
        raise InputError(f"Airflow has no connection {name!r}; add it under Admin, Connections") from None


def _aws(connection: Connection) -> dict[str, str | None]:
    extra = _extra(connection, unsupported="role_arn")
    return {
        "AWS_ACCESS_KEY_ID": connection.login or extra.get("aws_access_key_id"),
        "AWS_SECRET_ACCESS_KEY": connection.password or extra.get("aws_secret_access_key"),
        "AWS_SESSION_TOKEN": extra.get("aws_session_token"),
        "AWS_DEFAULT_REGION": extra.get("region_name"),
        "AWS_ENDPOINT_URL": extra.get("endpoint_url"),
    }


def _google(connection: Connection) -> dict[str, str | None]:
    extra = _extra(connection, unsupported="impersonation_chain")
    try:
        # The key itself travels, since a pod cannot see the worker's files.
        key = Path(extra["key_path"]).read_text() if extra.get("key_path") else extra.get("keyfile_dict")
        token = json.loads(key) if key and isinstance(key, str) else key
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read the key of connection {connection.conn_id!r}: {type(error).__name__}") from None
    return {
        "FSSPEC_GS": json.dumps({"token": token}) if token else None,
        "GOOGLE_CLOUD_PROJECT": extra.get("project"),
    }


def _extra(connection: Connection, unsupported: str) -> dict[str, str]:
    """The connection's extra fields. One that asks for another identity is refused, and not passed over in silence."""
    extra: dict[str, str] = connection.extra_dejson
    if extra.get(unsupported):
        raise InputError(
            f"connection {connection.conn_id!r} sets {unsupported}, which Shardline does not follow; "
            "give that identity to the worker or to the pod's service account"
        )
    return extra


_VARIABLES_BY_TYPE = {"aws": _aws, "google_cloud_platform": _google}
