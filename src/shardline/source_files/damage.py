"""Telling a damaged file from a failing store, and naming the file."""

import gzip
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from shardline.errors import InputError
from shardline.lazy import pa

_LONGEST_CAUSE = 300


def is_damage(error: BaseException) -> bool:
    """Whether the content is to blame, not the store. C libraries report bad content as an OSError with no number."""
    if type(error) is OSError:
        return not error.errno
    damage = (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile, zipfile.BadZipFile, pa.ArrowException)
    return isinstance(error, damage)


@contextmanager
def blaming(file: object, format: str, *errors: type[BaseException]) -> Iterator[None]:
    """Turn a library's complaint about a file's content into one that names the file.

    `errors` are what this library raises for bad content, beside those that `is_damage` knows.
    """
    try:
        yield
    except BaseException as error:
        if not isinstance(error, errors) and not is_damage(error):
            raise
        cause = " ".join(str(error).split())[:_LONGEST_CAUSE] or type(error).__name__
        raise InputError(f"{file} is not a readable {format} file: {cause}") from None
