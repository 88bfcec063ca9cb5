"""Work that needs TensorFlow only sometimes."""

from collections.abc import Callable
from typing import Any, TypeVar

from shardline.compute import process

T = TypeVar("T")


def call_if(tensorflow: bool, function: Callable[..., T], *args: Any) -> T:
    """Call a module-level function: here, or in a process of its own if it is going to load TensorFlow."""
    if not tensorflow:
        return function(*args)
    result: T = process.call(f"{function.__module__}:{function.__name__}", *args)
    return result
