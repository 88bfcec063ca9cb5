"""Which KFP back ends can run what."""

import re

from shardline.errors import InputError

# Before 2.5, the driver leaves a run's id unresolved, so all runs would share one report and one entry in KFP's cache.
OLDEST = (2, 5)
OLDEST_WITH_WINDOW = (2, 17)


def parse(text: str) -> tuple[int, int] | None:
    """The major and minor version in a tag like `2.17.0` or `v2.5`. None for that of a build with no version."""
    match = re.match(r"v?(\d+)\.(\d+)", text)
    return (int(match[1]), int(match[2])) if match else None


def check(text: str, window: str | None) -> None:
    """Refuse a back end on which the pipeline would fail."""
    version = parse(text)
    if version is None:
        raise InputError(f"{text!r} is not a version of Kubeflow Pipelines; write one like 2.17")
    if version < OLDEST:
        raise InputError(f"Kubeflow Pipelines {text} is too old for Shardline; upgrade it to {named(OLDEST)} or later")
    if window and version < OLDEST_WITH_WINDOW:
        problem = f"Kubeflow Pipelines {text} does not tell a run its scheduled time, which --window needs"
        remedy = f"upgrade it to {named(OLDEST_WITH_WINDOW)}, or give each run `start` and `end`"
        raise InputError(f"{problem}; {remedy}")


def named(version: tuple[int, int]) -> str:
    return f"{version[0]}.{version[1]}"
