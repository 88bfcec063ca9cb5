"""Telling a database's errors that a retry may mend from those that it cannot."""

from dataclasses import dataclass

# Classes of SQLSTATE that blame the statement, the data or the login, and not the moment.
_USERS_FAULT = ("0A", "0L", "0P", "21", "22", "25006", "28", "2F", "38", "39", "3D", "3F", "42", "54", "P0")
_MYSQL_PASSING = {
    *(1021, 1037, 1038),  # Out of disk or memory
    *(1040, 1203, 1226),  # Too many connections or queries
    *(1205, 1213, 1412),  # Locks, and a table that was altered under the snapshot
    *(1053, 1317, 1927, 4031),  # Shutdown, and a query or connection that was ended
    *range(1152, 1162),  # The network
    *range(2000, 2100),  # The client's own
}


@dataclass(frozen=True)
class Failure:
    message: str
    lasting: bool
    """Whether a retry would fail in the same way."""


def blames_user(sqlstate: str | None) -> bool:
    return (sqlstate or "").startswith(_USERS_FAULT)


def mysql_blames_user(error_number: int) -> bool:
    """MySQL gives most errors the same SQLSTATE."""
    return error_number >= 1000 and error_number not in _MYSQL_PASSING
