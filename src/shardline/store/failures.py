"""What the stores' clients raise, sorted into errors that a retry may mend and those that it cannot.

Nothing here retries. A store's client retries a request, and an orchestrator reruns a step that still fails.

`store.files` turns each into an OSError of one line that names the URI. Around a step, `explained` turns those that
would only happen again into an InputError.
"""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus

from shardline.errors import InputError, Key, SettingError, ShardlineError
from shardline.spec.urls import redacted, scheme
from shardline.store import clients

_CREDENTIALS_REMEDY = "see docs/reference/storage.md for where credentials are looked for"
_ADDRESS_REMEDY = "correct the URI or the client's options"
# Clients and their errors are known by name, because they are optional and slow to import.
_CLIENT_MODULES = (
    "aiobotocore",
    "aiohttp",
    "azure",
    "botocore",
    "ftplib",
    "gcsfs",
    "google.api_core",
    "google.auth",
    "paramiko",
    "requests",
)
_LOGIN_ERRORS = {
    "NoCredentialsError",  # botocore
    "PartialCredentialsError",
    "ProfileNotFound",
    "DefaultCredentialsError",  # google.auth
    "MalformedError",
    "RefreshError",
    "ClientAuthenticationError",  # azure
    "AzureSigningError",
    "AuthenticationException",  # paramiko
    "BadHostKeyException",
    "error_perm",  # ftplib
}
# gcsfs gives a 403 no class of its own, nor paramiko the lack of any key or password.
_DENIALS_WITHOUT_CLASS = ("Forbidden", "No authentication methods")
# Nor does fsspec, to a web server that can only send a file from its start.
_NO_RANGES_WITHOUT_CLASS = "The HTTP server doesn't appear to support range requests"
_ADDRESS_ERRORS = {"ParamValidationError", "InvalidURL"}
# The 400s of S3 and Azure that come of a bad connection or of a race.
_PASSING_BAD_REQUESTS = {"RequestTimeout", "IncompleteBody", "BadDigest", "InvalidPart", "InvalidBlockList"}
_NOT_WRITABLE = (errno.EACCES, errno.EPERM, errno.EROFS)
_LONGEST_REASON = 400


class StoreError(OSError):
    """A store failed, and may work on a retry."""


class RefusedError(PermissionError):
    """A store will not serve a request, however often it is made."""


class NoBucketError(FileNotFoundError):
    """A write found no bucket to go to."""


@contextmanager
def at(uri: str, *, writing: bool = False) -> Iterator[None]:
    """Around the requests to a remote store for one URI. A missing file stays a FileNotFoundError."""
    try:
        yield
    except ShardlineError:
        raise
    except Exception as error:
        sorted_error = _sorted(error, uri, writing)
        if sorted_error is error:
            raise
        raise sorted_error from None  # A client's own error may hold a signed URL.


@contextmanager
def explained() -> Iterator[None]:
    """Around a step or a command. Errors also come here straight from a client, through a file that is open."""
    try:
        yield
    except (RefusedError, NoBucketError) as error:
        raise InputError(str(error)) from None
    except Exception as error:
        if isinstance(error, OSError) and error.errno in _NOT_WRITABLE and error.filename:
            problem = f"cannot use {error.filename}: {error.strerror}"
            raise InputError(f"{problem}; get access to it, or choose another place") from error
        if isinstance(error, ValueError) and str(error).startswith(_NO_RANGES_WITHOUT_CLASS):
            raise InputError("the web server does not send parts of a file; download it, and name the copy") from None
        if not _is_from_client(error):
            raise
        if _is_denied(error, error):
            raise InputError(f"cannot use the object store: {_reason(error)}; {_CREDENTIALS_REMEDY}") from None
        if _is_bad_request(error, error):
            raise InputError(f"cannot use the object store: {_reason(error)}; {_ADDRESS_REMEDY}") from None
        raise ShardlineError(f"the object store failed: {_reason(error)}") from None


@contextmanager
def blaming_root(root: str, key: Key = ("root",)) -> Iterator[None]:
    """Around the first read and the first write, when a refusal means a wrong setting and not a passing fault."""
    try:
        yield
    except (RefusedError, NoBucketError) as error:
        raise SettingError(key, str(error)) from None
    except (PermissionError, FileNotFoundError, NotADirectoryError, FileExistsError) as error:
        raise SettingError(key, f"cannot use {root}: {error.strerror or error}; choose another folder") from error


def _sorted(error: Exception, uri: str, writing: bool) -> Exception:
    """The error to raise for a client's. That is the same one, if it is not about the store or is sorted already."""
    if isinstance(error, StoreError | RefusedError | NoBucketError):
        return error
    # Clients wrap their libraries' errors, and the web's client calls every failure a missing file.
    cause = error.__cause__ if error.__cause__ and _is_from_client(error.__cause__) else error
    place = _place(uri)
    if _is_missing(error, cause):
        if writing:
            return NoBucketError(f"cannot use {place}: there is no such bucket or container; create the bucket first")
        return FileNotFoundError(errno.ENOENT, "No such file", redacted(uri))
    if _is_denied(error, cause):
        return RefusedError(f"cannot use {place}: {_reason(cause)}; {_CREDENTIALS_REMEDY}")
    if _is_bad_request(error, cause):
        return RefusedError(f"cannot use {place}: {_reason(cause)}; {_ADDRESS_REMEDY}")
    if isinstance(error, NotADirectoryError | IsADirectoryError | FileExistsError):
        return error
    if isinstance(error, OSError | EOFError) or _is_from_client(cause):
        store = "object store" if scheme(uri) in clients.OBJECT_STORES else "server"
        return StoreError(f"the {store} failed at {place}: {_reason(cause)}")
    return error


def _is_missing(error: Exception, cause: BaseException) -> bool:
    if _http_status(cause) == HTTPStatus.NOT_FOUND:
        return _error_code(cause) != "NoSuchUpload"  # The store has dropped an upload, which can be begun again.
    # FTP has one class of replies for all lasting errors, and fsspec knows when one means a missing file.
    return isinstance(error, FileNotFoundError) and (cause is error or type(cause).__module__ == "ftplib")


def _is_denied(error: Exception, cause: BaseException) -> bool:
    if isinstance(error, PermissionError) or _http_status(cause) in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        return True
    if _class_names(cause) & _LOGIN_ERRORS:
        return not getattr(cause, "retryable", False)  # Google's says so when its token server has failed.
    return _reason(cause).startswith(_DENIALS_WITHOUT_CLASS)


def _is_bad_request(error: Exception, cause: BaseException) -> bool:
    if _class_names(cause) & _ADDRESS_ERRORS:
        return True
    status = _http_status(cause)
    if status is None:
        return getattr(error, "errno", None) == errno.EINVAL
    return status == HTTPStatus.BAD_REQUEST and _error_code(cause) not in _PASSING_BAD_REQUESTS


def _class_names(error: BaseException) -> set[str]:
    return {kind.__name__ for kind in type(error).__mro__}


def _is_from_client(error: BaseException) -> bool:
    module = type(error).__module__
    return any(module == client or module.startswith(f"{client}.") for client in _CLIENT_MODULES)


def _http_status(error: BaseException) -> int | None:
    if not _is_from_client(error):
        return None
    response = getattr(error, "response", None)
    if isinstance(response, dict):  # botocore
        return response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    for holder, name in ((error, "status_code"), (error, "status"), (error, "code"), (response, "status_code")):
        status = getattr(holder, name, None)
        if isinstance(status, int):
            return status
    return None


def _error_code(error: BaseException) -> str | None:
    """The store's own name for what is wrong."""
    response = getattr(error, "response", None)
    if isinstance(response, dict):
        return response.get("Error", {}).get("Code")
    return getattr(error, "error_code", None)


def _reason(error: BaseException) -> str:
    """One line of a client's message."""
    if type(error).__name__ == "ClientResponseError":  # aiohttp's text has the whole URL.
        return f"{getattr(error, 'status', '')} {getattr(error, 'message', '')}"
    if type(error).__module__.startswith("requests") and "ConnectionError" in _class_names(error):
        while error.__context__:  # It wraps the socket's error three times.
            error = error.__context__
    text = str(getattr(error, "strerror", None) or error)
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    # gcsfs and botocore give the cause in a second line. Azure gives a request's id there.
    useful_lines = 1 if type(error).__module__.startswith("azure") else 2
    reason = redacted(" ".join(lines[:useful_lines])).rstrip(".")
    return reason[:_LONGEST_REASON] or type(error).__name__


def _place(uri: str) -> str:
    """A URI without the part that Shardline has made up."""
    return redacted(uri).partition("/_scratch/")[0]
