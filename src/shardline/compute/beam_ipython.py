"""Keeping Beam from taking our pipelines for ones that were typed into a notebook.

Under IPython it would import Interactive Beam, which fails with pandas 3, and leave each pipeline's temporary folder
behind. Beam has no option for that, so importing this module wraps the two functions through which it notices IPython.
Outside `unnoticed`, and in other threads, they work as before, so a user's own pipelines are not affected.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from apache_beam import pipeline

_is_our_pipeline = ContextVar("is_our_pipeline", default=False)


@contextmanager
def unnoticed() -> Iterator[None]:
    """Around building and running a pipeline of ours."""
    token = _is_our_pipeline.set(True)
    try:
        yield
    finally:
        _is_our_pipeline.reset(token)


def _only_for_others(function: Callable[..., Any]) -> Callable[..., Any]:
    def wrapper(*args: Any) -> Any:
        return False if _is_our_pipeline.get() else function(*args)

    return wrapper


pipeline.is_in_ipython = _only_for_others(pipeline.is_in_ipython)
pipeline.alter_label_if_ipython = _only_for_others(pipeline.alter_label_if_ipython)
