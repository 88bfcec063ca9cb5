"""What either protocol makes of a request."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from shardline.serving.refusals import JSON
from shardline.serving.rows import Scored


@dataclass(frozen=True)
class Answer:
    body: bytes
    scored: Scored
    row_count: int
    sent_rows: Callable[[], Iterable[Mapping[str, Any]]]
    """Gives the request's rows. Only the log needs them in this form."""
    request_id: str | None = None
    """The one in the request's body."""
    are_inputs: bool = False
    """Whether the rows were the export's own tensors."""
    media_type: str = JSON
    headers: Mapping[str, str] = field(default_factory=dict)
