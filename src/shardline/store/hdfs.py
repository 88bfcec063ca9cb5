"""What fsspec's two HDFS clients leave undone."""

import errno
from http import HTTPStatus
from typing import Any

from fsspec import AbstractFileSystem

from shardline.errors import InputError

_ERRORS_BY_JAVA_CLASS = {
    "AccessControlException": errno.EACCES,
    "AuthorizationException": errno.EACCES,
    "SecurityException": errno.EACCES,
    "InvalidToken": errno.EACCES,
    "FileNotFoundException": errno.ENOENT,
    "ParentNotDirectoryException": errno.ENOTDIR,
    "FileAlreadyExistsException": errno.EEXIST,
    "DSQuotaExceededException": errno.EDQUOT,
    "NSQuotaExceededException": errno.EDQUOT,
    "InvalidPathException": errno.EINVAL,
    "IllegalArgumentException": errno.EINVAL,
}


def check_libraries(error: OSError) -> None:
    """Raise an InputError if Arrow failed to connect for want of Hadoop's client. It says so only in words."""
    if "to load lib" in str(error):
        raise InputError(
            f"hdfs:// needs Java and Hadoop's libhdfs ({str(error).splitlines()[0]}); "
            "set JAVA_HOME, HADOOP_HOME and CLASSPATH, or use webhdfs://, which needs none"
        ) from error


def check_every_response(fs: AbstractFileSystem) -> None:
    """Make a WebHDFS client raise for a failed request. Left alone, it takes a data node's error page for the file."""
    fs.session.hooks["response"] = [_raise_for_status]


def _raise_for_status(response: Any, **_: Any) -> None:
    if response.ok or response.status_code == HTTPStatus.UNAUTHORIZED:  # Kerberos starts with a 401.
        return
    try:
        remote = response.json()["RemoteException"]
        java_class = remote["exception"]
        message = str(remote["message"]).partition("\n")[0]
    except (ValueError, KeyError, TypeError):
        response.raise_for_status()
        return
    number = _ERRORS_BY_JAVA_CLASS.get(java_class, errno.EIO)
    if number == errno.EACCES and "is not a directory" in message:  # HDFS has no class of its own for this.
        number = errno.ENOTDIR
    raise OSError(number, message)
