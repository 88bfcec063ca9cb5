"""The parts of error messages that both formats use."""

import re

USE_A_QUERY_ENGINE = "read it through a query engine, with a database URL as the source"
LONGEST_CAUSE = 300
"""How many characters of a library's own message are shown."""

_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*m")


def one_line(error: BaseException) -> str:
    """A library's message without its colours and line breaks."""
    plain = _COLOUR_CODE.sub("", str(error))
    return " ".join(plain.split()) or type(error).__name__
