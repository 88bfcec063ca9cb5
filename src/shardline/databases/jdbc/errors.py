"""What an exception from a JDBC driver means."""

import re
from typing import Any

import jpype

from shardline.databases.connections.failures import Failure, is_lasting_state
from shardline.databases.server_dialects.base import JdbcError, ServerDialect

_LASTING_CLASSES = (
    "java.sql.SQLDataException",
    "java.sql.SQLFeatureNotSupportedException",
    "java.sql.SQLInvalidAuthorizationSpecException",
    "java.sql.SQLSyntaxErrorException",
)
# Drivers give these with no SQLSTATE, or with that of a lost connection. They are not left to the dialects, because
# related drivers, such as Redshift's, Presto's and Kyuubi's, say the same under URLs that no dialect knows.
_LASTING_WORDS = re.compile(
    r"Authentication failed|Method not supported|no password was provided|Error validating the login"
    r"|Unrecognized connection property|TLS/SSL is required|Public Key Retrieval is not allowed"
)
# A server may give its own SQLSTATE in the message, while the driver reports another.
_STATE_IN_MESSAGE = re.compile(r"SQLSTATE: (\w{5})")
# The query's plan after that SQLSTATE, or a stack trace.
_TRAILER = re.compile(r"( SQLSTATE: \w{5}|\n\s+at \w+\.).*", re.DOTALL)


def diagnose(error: Any, dialect: ServerDialect) -> Failure:
    if _is_a(error, "java.lang.LinkageError", "java.util.ServiceConfigurationError"):
        return Failure(f"{error}; `source.jars` must hold the driver and all that it depends on", lasting=True)
    if not _is_a(error, "java.sql.SQLException"):
        return Failure(str(error), lasting=_is_a(error, "java.lang.UnsupportedOperationException"))

    message = str(error.getMessage())
    stated = _STATE_IN_MESSAGE.search(message)
    sqlstate = stated[1] if stated else str(error.getSQLState() or "")
    has_lasting_words = _LASTING_WORDS.search(message) is not None
    lasting = is_lasting_state(sqlstate) or _is_a(error, *_LASTING_CLASSES) or has_lasting_words

    failure = dialect.diagnose_jdbc(JdbcError(message, sqlstate, int(error.getErrorCode()), lasting))
    return Failure(_TRAILER.sub("", failure.message.removeprefix("ERROR: ")), failure.lasting)


def _is_a(error: Any, *class_names: str) -> bool:
    return any(isinstance(error, jpype.JClass(name)) for name in class_names)
