"""The secrets that people type into the URLs of files: passwords, tokens and signatures.

They are taken out when a URL is first seen, so every setting, message and stored file has the URL without them. They
wait in one environment variable, which child processes inherit, and which a pod can be given from a Secret.
"""

import os
import re
import threading
from dataclasses import dataclass, replace
from urllib.parse import unquote

URLS_VARIABLE = "SHARDLINE_SECRET_URLS"
"""Whole URLs, secrets included, with white space between them."""

SECRET_NAME = r"[\w.-]*(?:pass(?:word|wd|code|phrase)|pwd|secret|token|(?:secret|access|api)[_-]?key|odbc_connect)"

_WEB = ("http", "https")
_AZURE = ("az", "abfs", "abfss")
_OTHERS = ("ftp", "sftp", "ssh", "smb", "webdav", "hdfs", "webhdfs", "s3", "s3a", "gs", "gcs")
# Keys in the style of Hadoop's s3a://KEY:SECRET@bucket may hold a slash, and so may a password that nobody escaped.
_LOGIN = re.compile(r"(?P<user>[^:/?]*):(?!\d+(?:[/?]|$))(?P<password>[^@]*(?:@[^@/?]*(?=@))*)@")
_USER_ALONE = re.compile(r"(?P<user>[^/?]+)@")
_SECRET_PARAMETER = re.compile(rf"{SECRET_NAME}|key|auth|jwt|delegation", re.IGNORECASE)
_SIGNATURE = re.compile(r"sig|(x-\w+-)?signature", re.IGNORECASE)
# What Amazon, Google and Azure sign. It changes with each new signature, and does not say which file is meant.
_SIGNED_PARAMETER = re.compile(
    r"x-(amz|goog)-.*|expires|policy|key-pair-id|awsaccesskeyid|googleaccessid"
    r"|s(v|s|rt|r|p|t|e|i|ip|pr|dd|es|cid|aoid|uoid|k\w+)",
    re.IGNORECASE,
)
# Linux starts no process that has a variable of more than 128 KiB.
_MOST_REMEMBERED_CHARACTERS = 2**16

_remembering = threading.Lock()


@dataclass(frozen=True, repr=False)
class FileUrl:
    """One URL, in its public and its secret parts."""

    shown: str
    user: str | None = None
    """Only for the web, where a user's name is often a token."""
    password: str | None = None
    query: str = ""
    """The secret parameters, as they were written."""

    @classmethod
    def parse(cls, url: str) -> "FileUrl":
        scheme, separator, rest = url.partition("://")
        if not separator or scheme not in (*_WEB, *_AZURE, *_OTHERS):
            return cls(url)
        user = None
        password = None
        login = _LOGIN.match(rest) if not rest.startswith("[") else None
        if login:
            password = unquote(login["password"])
        elif scheme in _WEB:
            login = _USER_ALONE.match(rest)
        if login:
            rest = rest[login.end() :]
            if scheme in _WEB:
                user = unquote(login["user"])
            else:
                rest = f"{login['user']}@{rest}"
        rest, query = _split_query(rest)
        return cls(f"{scheme}://{rest}", user, password, query)

    @property
    def has_secret(self) -> bool:
        return self.user is not None or self.password is not None or bool(self.query)

    @property
    def server(self) -> str:
        """The scheme, user, host and port."""
        return "/".join(self.shown.partition("?")[0].split("/")[:3])

    @property
    def scope(self) -> str:
        """What all the URLs that this one stands for start with. It may have a pattern or a parameter in it."""
        wildcards = r"[*{]" if self.shown.startswith(_WEB) else r"[*?\[{]"
        return re.split(wildcards, self.shown)[0].rstrip("/")


def without_secrets(uri: str) -> str:
    """A path, a URL or a chain of URLs as it may be shown."""
    return "::".join(FileUrl.parse(link).shown for link in links(uri))


def hide(uri: str) -> str:
    """`without_secrets`, after which `with_secrets` knows them in this process and in those that it starts."""
    for link in links(uri):
        if FileUrl.parse(link).has_secret:
            _remember(link)
    return without_secrets(uri)


def with_secrets(url: str) -> FileUrl:
    """A URL with its own secrets, or else with those of the nearest known URL on the same server.

    A login serves the whole server. A signature serves the URL that it came with, and what lies below that.
    """
    wanted = FileUrl.parse(url)
    if wanted.has_secret:
        return wanted
    known = [FileUrl.parse(each) for each in _remembered()]
    on_server = [each for each in known if each.server == wanted.server]
    above = [each for each in on_server if wanted.shown.startswith(each.scope)]
    if above:
        nearest = max(above, key=lambda each: (each.shown == wanted.shown, len(each.scope)))
        return replace(nearest, shown=wanted.shown)
    for each in on_server:
        if each.password is not None:
            return replace(each, shown=wanted.shown, query="")
    return wanted


def links(uri: str) -> list[str]:
    """The parts of a chain like `zip://a.csv::s3://bucket/x.zip`, or else the URI alone."""
    if not re.match(r"\w+(://|::)", uri) or uri.startswith(("http://", "https://")):
        return [uri]
    return re.split(r"::(?![0-9a-fA-F:.]*\])", uri)  # An IPv6 address is not a chain.


def _split_query(address: str) -> tuple[str, str]:
    """An address without its secret parameters, and those. The others may say which file is meant, so they stay."""
    place, separator, query = address.rpartition("?")
    if not separator:
        return address, ""
    parameters = query.split("&")
    names = [parameter.partition("=")[0] for parameter in parameters]
    signed = any(_SIGNATURE.fullmatch(name) for name in names)
    public = []
    secret = []
    for name, parameter in zip(names, parameters, strict=True):
        of_signature = signed and (_SIGNATURE.fullmatch(name) or _SIGNED_PARAMETER.fullmatch(name))
        if "=" in parameter and (of_signature or _SECRET_PARAMETER.fullmatch(name)):
            secret.append(parameter)
        else:
            public.append(parameter)
    shown = f"{place}?{'&'.join(public)}" if public else place
    return shown, "&".join(secret)


def _remembered() -> list[str]:
    """The newest first. A space within a URL does not end it."""
    return re.split(r"\s+(?=\w+://)", os.environ.get(URLS_VARIABLE, "").strip())


def _remember(url: str) -> None:
    shown = FileUrl.parse(url).shown
    with _remembering:
        others = [each for each in _remembered() if each and FileUrl.parse(each).shown != shown]
        while others and len("\n".join([url, *others])) > _MOST_REMEMBERED_CHARACTERS:
            others.pop()
        os.environ[URLS_VARIABLE] = "\n".join([url, *others])
