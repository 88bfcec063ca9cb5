"""What an orchestrator says when monitor has found drift."""

from collections.abc import Sequence

_MOST_SHOWN = 20


def drift_verdict(reasons: Sequence[str]) -> str:
    lines = ["monitor found drift:", *(f"  - {reason}" for reason in reasons[:_MOST_SHOWN])]
    if len(reasons) > _MOST_SHOWN:
        lines.append(f"  - and {len(reasons) - _MOST_SHOWN:,} more, which the report lists")
    return "\n".join(lines)
