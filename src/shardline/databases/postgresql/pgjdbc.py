"""How PostgreSQL's JDBC driver is set up."""

from typing import Any

from shardline.databases.server_dialects.base import JdbcDriver

_PROPERTIES = {
    "stringtype": "unspecified",
    "ApplicationName": "shardline",
    "tcpKeepAlive": "true",
    # In binary, integers, floats and times are neither printed nor parsed.
    # Other types stay text, since the driver spells them otherwise than the server does, and bytes not at all.
    "binaryTransfer": "false",
    "binaryTransferEnable": "INT2,INT4,INT8,FLOAT4,FLOAT8,DATE,TIMESTAMP,TIMESTAMPTZ",
}
_USERS_CHOICES = ("preparethreshold=", "binarytransfer=")
_BINARY_FROM_FIRST_RUN = -1


def _prefer_binary(connection: Any, url: str) -> None:
    """For binary results the driver names each statement, and a pooler's clients would clash over those names."""
    if any(choice in url.lower() for choice in _USERS_CHOICES):
        return
    if not _is_pooled(connection):
        connection.setPrepareThreshold(_BINARY_FROM_FIRST_RUN)


def _is_pooled(connection: Any) -> bool:
    """A pooler greets its client with a process id that it has made up, since any of its sessions may answer."""
    with connection.createStatement() as statement, statement.executeQuery("SELECT pg_backend_pid()") as result:
        result.next()
        return int(result.getLong(1)) != int(connection.getBackendPID())


PGJDBC = JdbcDriver(_PROPERTIES, tune=_prefer_binary)
