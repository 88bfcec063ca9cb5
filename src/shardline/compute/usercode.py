"""Running a user's module from its text, which travels with the pipeline's settings."""

import linecache
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePath
from types import ModuleType
from typing import Any

from shardline.errors import Key, SettingError, ShardlineError


def load(file: str, text: str, function: str, key: Key) -> Any:
    """Run a module, and return one of its functions. `key` is the setting that names it."""
    module = ModuleType(f"shardline_user_{PurePath(file).stem}")
    module.__file__ = file
    sys.modules[module.__name__] = module
    # So that tracebacks and `inspect` find the lines where the file is not.
    linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
    with blaming(file, key):
        exec(compile(text, file, "exec"), module.__dict__)
    attribute = getattr(module, function, None)
    if not callable(attribute):
        raise SettingError(key, f"{file} has no function {function!r}")
    return attribute


@contextmanager
def blaming(file: str, key: Key) -> Iterator[None]:
    """Report an error that passed through the user's file as a wrong setting, with the line."""
    try:
        yield
    except ShardlineError:
        raise
    except Exception as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
        if not frames:
            raise
        raise SettingError(key, f"{file}, line {frames[-1].lineno}: {type(error).__name__}: {error}") from None
