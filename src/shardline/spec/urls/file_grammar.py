"""Where the secrets stand in the URL of a file: in its login, and in its query."""

import re
from urllib.parse import unquote

from shardline.spec.urls.url import AZURE, GCS, S3, SECRET_NAME, WEB, Property, TypedSecrets, Url, scheme

SCHEMES = (*WEB, *AZURE, *S3, *GCS, "ftp", "sftp", "ssh", "smb", "webdav", "hdfs", "webhdfs")
"""Those of the file systems whose URLs may hold a secret."""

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


def split(link: str) -> Url:
    """Take the secrets out of one link of a chain. A path, or a URL of any other scheme, stays as it is."""
    if scheme(link) not in SCHEMES:
        return Url(link)
    prefix, _, address = link.partition("://")
    address, user, password = _split_login(address, on_web=scheme(link) in WEB)
    address, properties = _split_query(address)

    shown = f"{prefix}://{address}"
    if user is None and password is None and not properties:
        return Url(shown)
    return Url(shown, TypedSecrets(password, properties, user))


def _split_login(address: str, on_web: bool) -> tuple[str, str | None, str | None]:
    """The address without its login, then the user and the password. Off the web, the user stays in the address."""
    starts_with_ipv6 = address.startswith("[")
    login = None if starts_with_ipv6 else _LOGIN.match(address)
    if login:
        rest = address[login.end() :]
        password = unquote(login["password"])
        if on_web:
            return rest, unquote(login["user"]), password
        return f"{login['user']}@{rest}", None, password

    login = _USER_ALONE.match(address) if on_web else None
    if login:
        return address[login.end() :], unquote(login["user"]), None
    return address, None, None


def _split_query(address: str) -> tuple[str, tuple[Property, ...]]:
    """The address without its secret parameters, and those. The others may say which file is meant, so they stay."""
    place, separator, query = address.rpartition("?")
    if not separator:
        return address, ()
    parameters = query.split("&")
    is_signed = any(_SIGNATURE.fullmatch(parameter.partition("=")[0]) for parameter in parameters)

    public = []
    secret = []
    for parameter in parameters:
        name, equals, value = parameter.partition("=")
        if equals and _is_secret(name, is_signed):
            secret.append(Property("&", name, value))
        else:
            public.append(parameter)
    shown = f"{place}?{'&'.join(public)}" if public else place
    return shown, tuple(secret)


def _is_secret(name: str, url_is_signed: bool) -> bool:
    if _SECRET_PARAMETER.fullmatch(name) or _SIGNATURE.fullmatch(name):
        return True
    return url_is_signed and _SIGNED_PARAMETER.fullmatch(name) is not None
