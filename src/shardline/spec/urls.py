"""Database URLs, and the secrets that people type into them."""

import re
import uuid
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote
from weakref import WeakValueDictionary

# The first file systems have no other place for a password than the URL. The others have none, but a path.
_FILES = re.compile(
    r"(ftp|sftp|ssh|https?|smb|hdfs|webhdfs|webdav|github|file|s3a?|gc?s|az|abfss?|duckdb|sqlite)://|\w+::"
)
_URL = re.compile(r"jdbc:|[A-Za-z][\w+.-]+://")
_SECRET_NAME = r"[\w.-]*(?:pass(?:word|wd|code|phrase)|pwd|secret|token|(?:secret|access|api)_?key|odbc_connect)"
# What ends a value depends on what began it. SQL Server's driver takes values in braces.
_PROPERTIES = (
    re.compile(rf"([?&])({_SECRET_NAME})=([^&]*)", re.IGNORECASE),
    re.compile(rf"([;:])\s*({_SECRET_NAME})\s*=(\{{(?:[^}}]|\}}\}})*\}}(?=;|$)|[^;]*)", re.IGNORECASE),
    re.compile(rf"([,(/])({_SECRET_NAME})=([^,)]*)", re.IGNORECASE),
)
# A password that nobody escaped may hold any of `@/?#`, so it ends at the first `@` that a host and path follow.
_USERINFO = re.compile(r"(//[^:/?;]*):(.*?)(?=@[^@/?;]*(?:/[^@?;]*)?(?:[?;][\w.-]+=.*|[?;]?)$)", re.DOTALL)
_PORT_THEN_PROPERTIES = re.compile(r"\d+(,[\w.:-]+)*(/[^@?;]*)?[?;][\w.-]+=")
_ORACLE = re.compile(r"(^jdbc:oracle:\w+:[^/@]+)/(\"[^\"]*\"|.*)(?=@)")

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
    """The URL as it may be shown, and what had to come out of it."""
    if not scheme(url) or _FILES.match(url):
        return url, None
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
