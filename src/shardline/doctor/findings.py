"""What a check reports."""

from collections.abc import Callable
from typing import Literal

from pydantic import BaseModel

from shardline.errors import ShardlineError
from shardline.store import failures


class Finding(BaseModel, frozen=True):
    subject: str
    status: Literal["ok", "warning", "failed"]
    text: str
    """One line. Unless the status is ok, it names what is amiss and the remedy."""


def examine(subject: str, check: Callable[[], str]) -> Finding:
    """Run a check, which returns what it saw or raises what is wrong."""
    try:
        with failures.explained():
            return ok(subject, check())
    except (ShardlineError, OSError) as error:
        return failed(subject, error)


def ok(subject: str, text: str) -> Finding:
    return Finding(subject=subject, status="ok", text=text)


def failed(subject: str, problem: Exception | str) -> Finding:
    text = " ".join(str(problem).split())
    # An error about a setting starts with its key, which may be the subject too.
    return Finding(subject=subject, status="failed", text=text.removeprefix(f"{subject}: "))


def warning(subject: str, text: str) -> Finding:
    return Finding(subject=subject, status="warning", text=text)
