"""What an orchestrator says when monitor has found drift."""

from collections.abc import Sequence

from shardline.wording import first_findings


def drift_verdict(reasons: Sequence[str]) -> str:
    return "\n".join(["monitor found drift:", *(f"  - {reason}" for reason in first_findings(reasons))])
