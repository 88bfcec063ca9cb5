"""Whole files on this machine's disk. Each is written under a hidden name, and then renamed or linked."""

import errno
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

# How network and FUSE mounts say that they have none.
_NO_HARD_LINKS = (errno.EPERM, errno.EACCES, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOSYS)


@contextmanager
def open_to_write(path: str) -> Iterator[IO[bytes]]:
    with _draft_beside(path) as draft:
        with open(draft, "wb") as stream:
            yield stream
        os.replace(draft, path)


def create(path: str, data: bytes) -> bool:
    """Write a file unless it exists. Only one of several racing calls succeeds."""
    try:
        with _draft_beside(path) as draft:
            draft.write_bytes(data)
            try:
                os.link(draft, path)
            except OSError as error:
                if error.errno not in _NO_HARD_LINKS:
                    raise
                with open(path, "xb") as stream:
                    stream.write(data)
    except FileExistsError:
        return False
    return True


def link(source: Path, target: Path) -> None:
    """Make `target` a hard link to `source`, in place of whatever it was."""
    with _draft_beside(str(target)) as draft:
        os.link(source, draft)
        os.replace(draft, target)


@contextmanager
def _draft_beside(path: str) -> Iterator[Path]:
    draft = Path(path).with_name(f".{uuid.uuid4().hex}.draft")
    draft.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield draft
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            error.filename = path  # The draft's name would mean nothing to a user.
        raise
    finally:
        draft.unlink(missing_ok=True)
