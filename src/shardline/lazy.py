"""NumPy and Arrow, imported on first use, so that a plug-in's module loads where neither is installed.

A module that takes them from here starts with `from __future__ import annotations`, and uses them only in functions.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = ["np", "pa", "pc"]


class _LazyModule:
    """Unlike importlib's LazyLoader, it needs no installed module, and leaves no stand-in in `sys.modules`."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("_"):  # Pickle and inspect probe for these, which must import nothing.
            raise AttributeError(attribute)
        value = getattr(import_module(self._name), attribute)
        setattr(self, attribute, value)
        return value


if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc
else:
    np = _LazyModule("numpy")
    pa = _LazyModule("pyarrow")
    pc = _LazyModule("pyarrow.compute")
