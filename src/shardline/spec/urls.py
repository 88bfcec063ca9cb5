"""Database URLs, and the secrets that people type into them."""

import re
import uuid
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote
from weakref import WeakValueDictionary

from shardline.spec import file_urls
from shardline.spec.file_urls import SECRET_NAME

# The secrets of file systems are left to `file_urls`. DuckDB and SQLite have none, but a path.
_FILES = re.compile(
    r"(ftp|sftp|ssh|https?|smb|hdfs|webhdfs|webdav|github|file|s3a?|gc?s|az|abfss?|zip|tar|duckdb|sqlite)://|\w+::"
)
_URL = re.compile(r"jdbc:|[A-Za-z][\w+.-]+://")
# What ends a value depends on what began it. SQL Server's driver takes values in braces.
_PROPERTIES = (
    re.compile(rf"([?&])({SECRET_NAME})=([^&]*)", re.IGNORECASE),
    re.compile(rf"([;:])\s*({SECRET_NAME})\s*=(\{{(?:[^}}]|\}}\}})*\}}(?=;|$)|[^;]*)", re.IGNORECASE),
    re.compile(rf"([,(/])({SECRET_NAME})=([^,)]*)", re.IGNORECASE),
)
# A password that nobody escaped may hold any of `@/?#`, so it ends at the first `@` that a host and path follow.
_USERINFO = re.compile(r"(//[^:/?;]*):(.*?)(?=@[^@/?;]*(?:/[^@?;]*)?(?:[?;][\w.-]+=.*|[?;]?)$)", re.DOTALL)
_PORT_THEN_PROPERTIES = re.compile(r"\d+(,[\w.:-]+)*(/[^@?;]*)?[?;][\w.-]+=")
_ORACLE = re.compile(r"(^jdbc:oracle:\w+:[^/@]+)/(\"[^\"]*\"|.*)(?=@)")
_URL_IN_TEXT = re.compile(r"""(?<![\w+.-])(?:jdbc:|[A-Za-z][\w+.-]+://)[^\s'"]+""")
_PARAMETER_IN_TEXT = re.compile(rf"([?&](?:{SECRET_NAME}|sig|[\w-]*signature|delegation)=)[^&\s'\"]+", re.IGNORECASE)

_known: WeakValueDictionary[str, "TypedSecrets"] = WeakValueDictionary()


@dataclass(frozen=True)
class TypedSecrets:
    """What was taken out of a URL. It never leaves the process: unpickled in another, it is empty."""

    password: str | None = field(default=None, repr=False)
    properties: tuple[tuple[str, str, str], ...] = field(default=(), repr=False)
    """The other secrets, each as its separator, name and value."""
    token: str = field(default_factory=lambda: uuid.uuid4().hex, compare=False, repr=False)

    def __post_init__(self) -> None:
        _known[self.token] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return _recall, (self.token,)

    def restored(self, url: str) -> str:
        """The URL with the secret properties back in it. The password goes to the driver apart."""
        for separator, name, value in self.properties:
            if separator in "?&":
                separator = "&" if "?" in url else "?"
            url = f"{url.rstrip(';')}{separator}{name}={value}"
        return url


def _recall(token: str) -> TypedSecrets:
    return _known.get(token) or TypedSecrets()


def scheme(url: str) -> str:
    """`postgresql` for postgresql://, `jdbc` for any JDBC URL, and nothing for a path."""
    return url.partition(":")[0].lower() if _URL.match(url) else ""


def split_secrets(url: str) -> tuple[str, TypedSecrets | None]:
    """The URL as it may be shown, and what had to come out of it. That of a file gives none of it back."""
    if not scheme(url) or _FILES.match(url):
        shown = file_urls.without_secrets(url)
        return shown, None if shown == url else TypedSecrets()
    password, properties = None, []
    for pattern in _PROPERTIES if url.startswith("jdbc:") else _PROPERTIES[:2]:
        while found := pattern.search(url):
            separator, name, value = found.groups()
            if name.lower() not in ("password", "passwd", "pwd"):
                properties.append((separator, name, value))
            elif separator in "?&":
                password = unquote(value)
            else:
                password = value[1:-1].replace("}}", "}") if re.fullmatch(r"\{.*\}", value) else value
            before, after = url[: found.start()], url[found.end() :]
            # The first property's separator is not like the others', so the next one inherits it.
            url = before + (separator + after[1:] if after[1:] and after[0] != ")" else after.rstrip("&;"))
    found = _ORACLE.search(url) or _USERINFO.search(url)
    if found and not _PORT_THEN_PROPERTIES.match(found[2]):
        password = found[2].strip('"') if found.re is _ORACLE else unquote(found[2])
        url = url[: found.end(1)] + url[found.end() :]
    return url, TypedSecrets(password, tuple(properties)) if password or properties else None


def holds_secret(text: str) -> bool:
    """Whether any URL in a text has a secret in it."""
    return any(split_secrets(url)[1] for url in [text, *_URL_IN_TEXT.findall(text)])


def redacted(text: str) -> str:
    """A message without the secrets of the URLs in it, for when it repeats what was typed or what a library said."""
    text = _URL_IN_TEXT.sub(lambda url: split_secrets(url[0])[0], text)
    return _PARAMETER_IN_TEXT.sub(r"\1***", text)
