"""What the object stores' clients raise, sorted into errors that a retry may mend and those that it cannot."""

from collections.abc import Iterator
from contextlib import contextmanager

from shardline.errors import InputError, Key, SettingError, ShardlineError
from shardline.store import files

_CREDENTIALS = "see docs/storage.md for where credentials are looked for"
# By name, because the clients are optional and slow to import.
_WRONG_SETUP = {"NoCredentialsError", "PartialCredentialsError", "ProfileNotFound", "ParamValidationError"}
_CLIENTS = ("aiobotocore", "aiohttp", "botocore", "gcsfs")


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if type(error).__module__.partition(".")[0] not in _CLIENTS:
            raise
        if type(error).__name__ in _WRONG_SETUP or getattr(error, "code", None) in (401, 403):
            raise InputError(f"cannot use the object store: {error}; {_CREDENTIALS}") from error
        raise ShardlineError(f"the object store failed: {error}") from error


@contextmanager
def blaming_root(root: str, key: Key = ("root",)) -> Iterator[None]:
    """Around the first read and the first write, when a refusal means a wrong setting and not a passing fault."""
    try:
        yield
    except OSError as error:
        remote = files.local_path(root) is None
        # gcsfs reports a 403 as a bare OSError.
        if isinstance(error, PermissionError) or str(error).startswith("Forbidden"):
            advice = _CREDENTIALS if remote else "choose another folder"
        elif isinstance(error, FileNotFoundError | NotADirectoryError | FileExistsError):
            advice = "create the bucket first" if remote else "choose another folder"
        else:
            raise
        raise SettingError(key, f"cannot use {root}: {error.strerror or error}; {advice}") from error
