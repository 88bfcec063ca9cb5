"""Telling a database's errors that a retry may mend from those that it cannot."""

from dataclasses import dataclass

# The SQLSTATEs, most by their class, that blame the statement, the data or the login, and not the moment.
_LASTING_STATES = ("0A", "0L", "0P", "21", "22", "25006", "28", "2F", "38", "39", "3D", "3F", "42", "54", "P0")


@dataclass(frozen=True)
class Failure:
    """What an error of a driver means."""

    message: str
    lasting: bool
    """Whether a retry would fail in the same way."""


def is_lasting_state(sqlstate: str | None) -> bool:
    return sqlstate is not None and sqlstate.startswith(_LASTING_STATES)
