"""From a file, glob or folder to the files that it names, with compression and zip archives seen through."""

import re
import zipfile
from collections.abc import Sequence
from dataclasses import replace

from shardline.compute.tfrecord.framing import is_tfrecord
from shardline.errors import InputError, SettingError
from shardline.source_files import walking
from shardline.source_files.compression import codec_of
from shardline.source_files.file import SourceFile
from shardline.spec import urls
from shardline.store import encoded, files
from shardline.store.failures import RefusedError

_KEY = ("source", "uri")
_HEAD_SIZE = 1024
_LARGEST_HELD_FILE = 2**18
_MOST_HELD_BYTES = 64 * 2**20
_ZIP_SIGNATURES = (b"PK\x03\x04", b"PK\x05\x06")
_XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"


def list_files(uri: str) -> list[SourceFile]:
    """The files that a source's URI names, each with its first bytes."""
    return with_heads_and_members(find_files(uri))


def find_files(uri: str) -> list[SourceFile]:
    """The files in name order, unopened. Those that start with `.` or `_`, or lie in such a folder, are passed over."""
    uri = urls.hide(uri)
    outer, *inner = urls.links(uri)
    if inner and outer.startswith("zip://"):
        listed = _find_members(outer.removeprefix("zip://"), "::".join(inner))
    else:
        listed = _find_on_store(uri)
    if not listed:
        raise SettingError(_KEY, f"there are no files in {uri}")
    return listed


def with_heads_and_members(unopened: Sequence[SourceFile]) -> list[SourceFile]:
    """The files with their first bytes, and the members of archives in their place.

    The first small files stay in memory, so that one read serves their checksum, detection and their rows.
    """
    is_held = []
    held_bytes = 0
    for file in unopened:
        is_small = 0 < file.size <= _LARGEST_HELD_FILE and not file.member
        if is_small:
            held_bytes += file.size
        is_held.append(is_small and held_bytes <= _MOST_HELD_BYTES)

    def look_into(index: int) -> list[SourceFile]:
        file = unopened[index]
        return _look_into(file.in_memory() if is_held[index] else file)

    return [file for contents in files.concurrently(look_into, range(len(unopened))) for file in contents]


def path_below(uri: str, file: str) -> str:
    """A listed file's path from the folder that `uri` names, or in which its pattern starts."""
    folder = uri.removeprefix("file://").rstrip("/")
    if not file.startswith(f"{folder}/"):
        before_wildcard = re.split(r"[*?\[]", folder)[0]
        folder = before_wildcard.rpartition("/")[0]
    return file.removeprefix(f"{folder}/")


def above_partitions(folder: str) -> str:
    """The nearest folder, from this one upwards, that is not named like day=1."""
    while "=" in folder.rpartition("/")[2]:
        folder = folder.rpartition("/")[0]
    return folder


def _find_on_store(uri: str) -> list[SourceFile]:
    try:
        with files.reaching(uri):
            entries = walking.find(uri)
    except FileNotFoundError:
        raise SettingError(_KEY, f"there is no file or folder at {uri}") from None
    except RefusedError as error:
        raise SettingError(_KEY, str(error)) from None
    except PermissionError as error:
        raise SettingError(_KEY, f"cannot list {error.filename or uri}: {error.strerror or error}") from None
    return [SourceFile.from_info(entry.uri, entry.info, entry.folders) for entry in entries]


def _find_members(pattern: str, archives: str) -> list[SourceFile]:
    """The files that `zip://PATTERN::ARCHIVES` names. They are read as the members of any archive are."""
    members = []
    for file in find_files(archives):
        with file.open() as stream, file.archive(stream) as archive:
            names = _member_names(archive)
        for name in names:
            folders = walking.folders_below(pattern.strip("/"), name.removeprefix("./"))
            if folders is not None:
                members.append(replace(file, compression="zip", member=name, folders=(*file.folders, *folders)))
    return members


def _look_into(file: SourceFile) -> list[SourceFile]:
    file = _with_head(file)
    codec = None if file.compression else codec_of(file.head)
    # A TFRecord file starts with a length, which may look like any codec's signature.
    if codec and not is_tfrecord(file.head):
        file = _with_head(replace(file, compression=codec))
    if file.head.startswith(_XLS_SIGNATURE):
        return [replace(file, container="workbook")]
    if file.head.startswith(_ZIP_SIGNATURES):
        return _look_into_archive(file)
    return [file]


def _look_into_archive(file: SourceFile) -> list[SourceFile]:
    with file.open_seekable() as stream, file.archive(stream) as archive:
        names = _member_names(archive)
    if _is_workbook(names):
        return [replace(file, container="workbook")]
    if names and all(name.endswith(".npy") for name in names):
        return [replace(file, container="npz")]
    if file.compression:
        raise InputError(f"{file} is an archive within an archive; unpack it first")
    members = []
    for name in names:
        if not walking.is_hidden(name.removeprefix("./")):
            members += _look_into(replace(file, compression="zip", member=name))
    return members


def _member_names(archive: zipfile.ZipFile) -> list[str]:
    return sorted(entry.filename for entry in archive.infolist() if not entry.is_dir())


def _is_workbook(member_names: Sequence[str]) -> bool:
    if "content.xml" in member_names:
        return len(member_names) > 2  # OpenDocument has a manifest and a MIME type too. Alone, it is zipped XML.
    return "[Content_Types].xml" in member_names


def _with_head(file: SourceFile) -> SourceFile:
    if file.stored is not None and not file.compression:
        return replace(file, head=file.stored[:_HEAD_SIZE])
    with file.open() as stream:  # Opening reports a file that may not be read.
        if file.compression or isinstance(stream, encoded.StoredBytes):
            head = stream.read(_HEAD_SIZE)
        elif file.size:
            head = files.read(file.uri, 0, min(file.size, _HEAD_SIZE))  # The stream would fetch a whole block.
        else:
            head = b""
    return replace(file, head=head)
