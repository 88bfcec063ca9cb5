"""Telling the operator of a fault once, however often it is met."""

import re

from shardline import progress
from shardline.errors import ShardlineError
from shardline.spec.urls import redacted

_LONGEST_CAUSE = 500
_UNPUNCTUATED_LINE_END = re.compile(r"(?<=[^\s.,:;?!])\n")


class Trouble:
    """A fault that lasts until it is `over`."""

    def __init__(self) -> None:
        self._subject: str | None = None

    def warn(self, subject: str, details: str) -> None:
        """Warn, unless the last warning had this subject. The details of one fault may differ from try to try."""
        if subject != self._subject:
            self._subject = subject
            progress.watcher().warning(f"{subject}: {details}")

    def over(self, notice: str | None = None) -> None:
        """The notice is given only if there was a warning."""
        if notice and self._subject is not None:
            progress.watcher().notice(notice)
        self._subject = None


def cause(error: Exception) -> str:
    """An error in one line, without secrets."""
    text = str(error) if isinstance(error, ShardlineError | OSError) else f"{type(error).__name__}: {error}"
    sentences = _UNPUNCTUATED_LINE_END.sub(". ", redacted(text).strip())
    return " ".join(sentences.split())[:_LONGEST_CAUSE]
