"""From a URI to the fsspec client that serves it, and back from the client's paths to URIs."""

import base64
import gc
import os
import re
import sys
from typing import Any
from urllib.parse import parse_qsl

import fsspec
from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem

from shardline.errors import InputError, unknown
from shardline.installation import missing_extra
from shardline.spec import urls
from shardline.spec.urls import AZURE, GCS, S3, WEB, TypedSecrets, Url
from shardline.store import hdfs

OBJECT_STORES = (*S3, *GCS, *AZURE)
_WITH_HOST = ("hdfs", "webhdfs", "ftp", "sftp", "ssh", "smb")
_EXTRAS = {
    **dict.fromkeys(S3, "s3"),
    **dict.fromkeys(GCS, "gcs"),
    **dict.fromkeys(AZURE, "azure"),
    "webhdfs": "hdfs",
}
_AZURE_ACCOUNT = re.compile(r"([^/@]+)\.(?:dfs|blob)\.core\.windows\.net")
_DISK = LocalFileSystem()

_kept_clients: set[AbstractFileSystem] = set()
"""Never freed, because a forked process hangs if it closes its parent's gRPC channel or Java connection."""
_java_process: int | None = None
"""The process in which libhdfs has started Java."""
_forked = False


def locate(uri: str) -> tuple[AbstractFileSystem, str]:
    """The client for a URI, and the path by which that client knows it."""
    if "://" not in uri:
        return _DISK, os.path.abspath(uri)
    chain = [urls.with_secrets(link) for link in urls.links(uri)]
    for url in chain:
        _check_scheme(url.shown)
    try:
        if len(chain) == 1:
            return _connect(chain[0])
        options = {urls.scheme(url.shown): _options(url) for url in chain if "://" in url.shown}
        return fsspec.url_to_fs("::".join(url.shown for url in chain), **options)
    except ImportError as error:
        raise InputError(f"cannot open {urls.without_secrets(uri)}: {error}") from error
    except ValueError as error:
        problem = f"cannot open {urls.without_secrets(uri)}: {str(error).rstrip('!.')}"
        raise InputError(f"{problem}; see docs/reference/storage.md for how to name it and log in") from error


def speaks(fs: AbstractFileSystem, *schemes: str) -> bool:
    """Whether a client serves URIs of any of these schemes."""
    protocols = [fs.protocol] if isinstance(fs.protocol, str) else fs.protocol
    return any(protocol in schemes for protocol in protocols)


def is_object_store(fs: AbstractFileSystem) -> bool:
    """These have no folders, and show a file only when its upload is complete."""
    return speaks(fs, *OBJECT_STORES)


def uri_of(name: str, uri: str, path: str) -> str:
    """The URI of a file that a client has listed as `name`, given that `locate(uri)` gave `path`.

    Clients leave the host, the user, the account and the rest of a chain out of the names that they list.
    """
    links = urls.links(urls.without_secrets(uri))
    position = next(index for index, link in enumerate(links) if "://" in link)
    links[position] = _link_of(name, links[position], path.strip("/"))
    return "::".join(links)


def _link_of(name: str, link: str, path: str) -> str:
    scheme, _, address = link.partition("://")
    authority = address.partition("/")[0]
    if scheme in WEB:
        return name
    if scheme in AZURE and "@" in authority:
        below_container = name.partition("/")[2]
        return f"{scheme}://{authority}/{below_container}"
    if scheme in _WITH_HOST:
        return f"{scheme}://{authority}/{name.lstrip('/')}"
    if path and link.rstrip("/").endswith(path):
        return link.rstrip("/").removesuffix(path) + name.lstrip("/")
    return f"{scheme}://{name}"


def gcs_without_decoding() -> AbstractFileSystem:
    """A client that gets an object's bytes as they are stored, whatever its `Content-Encoding`."""
    from gcsfs.core import GCSFileSystem

    configured = fsspec.config.apply_config(GCSFileSystem, {}).get("session_kwargs") or {}
    headers = {**configured.get("headers", {}), "Accept-Encoding": "gzip"}
    session = {**configured, "headers": headers, "auto_decompress": False}
    return GCSFileSystem(use_listings_cache=False, session_kwargs=session)


def _check_scheme(link: str) -> None:
    """Refuse a scheme that no installed client serves. fsspec takes it only as it spells it, in small letters."""
    scheme, separator, _ = link.partition("://")
    if not separator:
        return
    try:
        fsspec.get_filesystem_class(scheme)
    except ImportError as error:
        if scheme in _EXTRAS:
            raise missing_extra(f"{scheme}://", _EXTRAS[scheme]) from error
        raise InputError(f"cannot open {scheme}:// URIs: {error}") from error
    except ValueError:
        common = ("file", *_EXTRAS, *WEB, "hdfs", "ftp", "sftp")
        raise InputError(f"cannot open {link}: {unknown('scheme', scheme, common)}") from None


def _connect(url: Url) -> tuple[AbstractFileSystem, str]:
    scheme, _, address = url.shown.partition("://")
    options = _options(url)
    if scheme in GCS:
        return _gcs(options), fsspec.core.strip_protocol(url.shown)
    if scheme in _WITH_HOST:
        # fsspec would end the path at a `?` or a `#`.
        authority, _, path = address.partition("/")
        return _on_host(scheme, authority, options), "/" + path.strip("/")
    fs, path = fsspec.url_to_fs(url.shown, **options)
    if scheme in AZURE:
        _check_account(fs, url)
    return fs, path


def _options(url: Url) -> dict[str, Any]:
    """A client's options. Secrets go here and not in its paths, which it repeats in its errors."""
    scheme = urls.scheme(url.shown)
    if scheme in WEB:
        return _web_options(url.secrets) if url.secrets else {}
    has_query = url.secrets is not None and bool(url.secrets.properties)
    if scheme in (*S3, *GCS) and ("@" in url.server or has_query):
        raise ValueError("its client takes no key from a URL")

    options = _login_options(scheme, url.secrets) if url.secrets else {}
    if scheme in (*OBJECT_STORES, "ftp"):
        options["use_listings_cache"] = False  # Other machines write to the same store.
    if scheme in AZURE:
        options["assume_container_exists"] = True  # Else adlfs prints a warning for a key that may not ask.
    return options


def _login_options(scheme: str, secrets: TypedSecrets) -> dict[str, Any]:
    options: dict[str, Any] = {}
    if secrets.password is not None:
        if scheme in (*AZURE, "hdfs"):
            raise ValueError("its client takes no password from a URL")
        options["password"] = secrets.password
    if secrets.query and scheme in AZURE:
        options["sas_token"] = secrets.query
    elif secrets.query:
        token = dict(parse_qsl(secrets.query)).get("delegation")
        if scheme != "webhdfs" or not token:
            raise ValueError("its client takes no token from a URL")
        options["token"] = token
    return options


def _web_options(secrets: TypedSecrets) -> dict[str, Any]:
    options: dict[str, Any] = {}
    if secrets.user is not None:
        configured = fsspec.config.apply_config(fsspec.get_filesystem_class("http"), {}).get("headers", {})
        login = base64.b64encode(f"{secrets.user}:{secrets.password or ''}".encode()).decode()
        options["headers"] = {**configured, "Authorization": f"Basic {login}"}
    if secrets.query:
        options["params"] = parse_qsl(secrets.query, keep_blank_values=True)
    return options


def _gcs(options: dict[str, Any]) -> AbstractFileSystem:
    """gcsfs's default class speaks gRPC, which does not survive a fork. Its base class speaks only HTTP."""
    if _forked:
        from gcsfs.core import GCSFileSystem

        return GCSFileSystem(**options)
    try:
        fs = fsspec.filesystem("gs", **options)
    except KeyError:
        raise ValueError("the key is neither a service account's nor a user's") from None
    _kept_clients.add(fs)
    return fs


def _on_host(scheme: str, authority: str, options: dict[str, Any]) -> AbstractFileSystem:
    global _java_process
    if scheme == "hdfs" and _java_process not in (None, os.getpid()):
        raise InputError(
            "hdfs:// runs on Java, which does not survive a fork; "
            'give the DataLoader multiprocessing_context="spawn", or use webhdfs://'
        )
    try:
        fs, _ = fsspec.url_to_fs(f"{scheme}://{authority}/", **options)
    except OSError as error:
        if scheme == "hdfs":
            hdfs.check_libraries(error)
        raise
    if scheme == "hdfs":
        _java_process = os.getpid()
        _kept_clients.add(fs)
    if scheme == "webhdfs":
        hdfs.check_every_response(fs)
    return fs


def _check_account(fs: AbstractFileSystem, url: Url) -> None:
    """adlfs lets a connection string win over the URL, and would open another account's container."""
    named = _AZURE_ACCOUNT.search(url.server)
    connected = fs.service_client.account_name
    if fs.connection_string and named and connected and named[1] != connected:
        raise InputError(
            f"{url.shown} is in the account {named[1]}, and the connection string is for {connected}; "
            "change or unset AZURE_STORAGE_CONNECTION_STRING"
        )


def _after_fork() -> None:
    global _forked
    _forked = True
    if "gcsfs" in sys.modules or _java_process:
        gc.freeze()  # The program may have such clients of its own, which must not be freed either.


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
