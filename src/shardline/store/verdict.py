"""What a gate found. It is part of the gate's manifest, so a refusal is cached and reported like any result."""

import re
import shlex
from collections.abc import Callable, Iterable
from typing import Literal

from pydantic import BaseModel

from shardline.errors import GateError
from shardline.spec.gates import EVERYTHING, bare_name
from shardline.spec.pipeline import Pipeline
from shardline.wording import first_findings

_MOST_NAMED_IN_FLAG = 5
# Commas part the names in `gates.accept`, and other punctuation has a meaning in YAML.
_PLAIN_NAME = re.compile(r"[^\W\d][\w .-]*(?<! )")
_FLAG = re.compile(r"--set '?gates\.accept=(?P<names>[^'\n]+)'?")

Status = Literal["passed", "failed", "accepted", "warning"]
WORST_FIRST: tuple[Status | None, ...] = ("failed", "accepted", "warning", "passed", None)


class Check(BaseModel, frozen=True):
    """One finding of a gate."""

    status: Status
    subject: str | None = None
    """The name under which `gates.accept` lets it through, if anything can."""
    text: str

    @classmethod
    def of(cls, passed: bool, subject: str | None, text: str) -> "Check":
        return cls(status="passed" if passed else "failed", subject=subject, text=text)

    @classmethod
    def warning(cls, text: str) -> "Check":
        return cls(status="warning", text=text)


def names_in(checks: Iterable[Check]) -> set[str]:
    """The names of the columns or joins that these checks are about."""
    return {bare_name(check.subject) for check in checks if check.subject is not None}


def worst_statuses(checks: Iterable[Check]) -> dict[str | None, Status]:
    """By subject, the status of its worst check. A subject whose checks all passed is left out."""
    statuses: dict[str | None, Status] = {}
    for check in sorted(checks, key=lambda check: WORST_FIRST.index(check.status)):
        if check.status != "passed":
            statuses.setdefault(check.subject, check.status)
    return statuses


def judged(checks: Iterable[Check], pipeline: Pipeline) -> list[Check]:
    """The checks under the pipeline's `gates`. A failure that does not stop the run becomes accepted, or a warning."""

    def status(check: Check) -> str:
        if check.status != "failed":
            return check.status
        if check.subject is not None and pipeline.gates.accepts(check.subject):
            return "accepted"
        return "failed" if pipeline.gated else "warning"

    return [check.model_copy(update={"status": status(check)}) for check in checks]


def refusal(step: str, checks: Iterable[Check], accepted: Iterable[str] = ()) -> GateError | None:
    """The error for the checks that failed, if any did. `accepted` is what this run accepts already."""
    failed = [check for check in checks if check.status == "failed"]
    if not failed:
        return None
    reasons = first_findings([check.text for check in failed])
    lines = [f"{step} said no:", *(f"  - {reason}" for reason in reasons)]
    if all(check.subject is not None for check in failed):
        flag = accepting([*accepted, *(str(check.subject) for check in failed)])
        lines.append(f"If the change is real, run once with {flag}")
    return GateError("\n".join(lines))


def accepting(subjects: Iterable[str]) -> str:
    """The flag that accepts these, as a shell takes it."""
    names = list(dict.fromkeys(subjects))
    can_be_named = len(names) <= _MOST_NAMED_IN_FLAG and all(_PLAIN_NAME.fullmatch(name) for name in names)
    value = ",".join(names) if can_be_named else EVERYTHING
    return "--set " + shlex.quote(f"gates.accept={value}")


def with_flag_replaced(refusal: str, replacement: Callable[[str], str]) -> str:
    """A refusal's text for a reader who has no command line. `replacement` gets the value of the `accepting` flag."""
    return _FLAG.sub(lambda flag: replacement(flag["names"]), refusal)
