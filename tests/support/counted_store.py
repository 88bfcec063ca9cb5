"""A remote store that notes every request. `counted:///a/b` is the folder /a/b of this machine's disk."""

import threading
from contextlib import contextmanager
from typing import NamedTuple

import fsspec
from fsspec.implementations.local import LocalFileSystem

_DISK = LocalFileSystem()
_logs = []


class Request(NamedTuple):
    kind: str
    """`list`, `info`, `read`, `write` or `change`."""
    path: str
    thread: int


class CountedFileSystem(fsspec.AbstractFileSystem):
    protocol = "counted"
    root_marker = "/"

    def ls(self, path, detail=True, **options):
        return _DISK.ls(self._note("list", path), detail=detail)

    def info(self, path, **options):
        return _DISK.info(self._note("info", path))

    def _open(self, path, mode="rb", **options):
        return open(self._note("read" if mode == "rb" else "write", path), mode)

    def mkdir(self, path, create_parents=True, **options):
        _DISK.mkdir(self._note("change", path), create_parents)

    def mv(self, source, target, **options):
        _DISK.mv(self._strip_protocol(source), self._note("change", target))

    def rm_file(self, path):
        _DISK.rm_file(self._note("change", path))

    def rmdir(self, path):
        _DISK.rmdir(self._note("change", path))

    def _note(self, kind, path):
        path = self._strip_protocol(path)
        for log in _logs:
            log.append(Request(kind, path, threading.get_ident()))
        return path


fsspec.register_implementation(CountedFileSystem.protocol, CountedFileSystem)


def counted_uri(path):
    return f"counted://{path}"


@contextmanager
def requests():
    """A list that gets the requests which this process makes within the block."""
    log = []
    _logs.append(log)
    try:
        yield log
    finally:
        _logs.pop()
