"""Where the secrets stand in the URL of a database: in its login, and among its properties."""

import re
from urllib.parse import unquote

from shardline.spec.urls.url import SECRET_NAME, Property, TypedSecrets, Url, scheme

# Each captures a separator, a name and a value. What ends a value depends on what began it.
_IN_QUERY = re.compile(rf"([?&])({SECRET_NAME})=([^&]*)", re.IGNORECASE)
_AFTER_SEMICOLON = re.compile(rf"([;:])\s*({SECRET_NAME})\s*=(\{{(?:[^}}]|\}}\}})*\}}(?=;|$)|[^;]*)", re.IGNORECASE)
_IN_JDBC_LIST = re.compile(rf"([,(/])({SECRET_NAME})=([^,)]*)", re.IGNORECASE)
_PASSWORD_NAMES = ("password", "passwd", "pwd")

# A password that nobody escaped may hold any of `@/?#`, so it ends at the first `@` that a host and path follow.
_LOGIN = re.compile(
    r"(?P<user>//[^:/?;]*):(?P<password>.*?)(?=@[^@/?;]*(?:/[^@?;]*)?(?:[?;][\w.-]+=.*|[?;]?)$)", re.DOTALL
)
_ORACLE_LOGIN = re.compile(r'(?P<user>^jdbc:oracle:\w+:[^/@]+)/(?P<password>"[^"]*"|.*)(?=@)')
# In //host:5432/db?user=me@corp, what looks like a password is none.
_PORT_THEN_PROPERTIES = re.compile(r"\d+(,[\w.:-]+)*(/[^@?;]*)?[?;][\w.-]+=")


def split(url: str) -> Url:
    """Take the secrets out of a database's URL. Of several passwords, that of the login wins, or else the last."""
    url, secret_properties = _split_properties(url)
    password = None
    others = []
    for secret in secret_properties:
        if secret.name.lower() in _PASSWORD_NAMES:
            password = _decoded(secret)
        else:
            others.append(secret)

    url, login_password = _split_login(url)
    if login_password is not None:
        password = login_password
    if not password and not others:
        return Url(url)
    return Url(url, TypedSecrets(password, tuple(others)))


def _split_properties(url: str) -> tuple[str, list[Property]]:
    patterns = [_IN_QUERY, _AFTER_SEMICOLON]
    if scheme(url) == "jdbc":
        patterns.append(_IN_JDBC_LIST)
    secrets = []
    for pattern in patterns:
        match = pattern.search(url)
        while match:
            secrets.append(Property(*match.groups()))
            url = _without_property(url, match)
            match = pattern.search(url)
    return url, secrets


def _without_property(url: str, match: re.Match[str]) -> str:
    before = url[: match.start()]
    after = url[match.end() :]
    another_follows = len(after) > 1 and not after.startswith(")")
    if another_follows:
        # The first property's separator is not like the others', so the next one inherits it.
        return before + match[1] + after[1:]
    return before + after.rstrip("&;")


def _decoded(secret: Property) -> str:
    if secret.separator in "?&":
        return unquote(secret.value)
    if re.fullmatch(r"\{.*\}", secret.value):  # SQL Server's driver takes values in braces.
        return secret.value[1:-1].replace("}}", "}")
    return secret.value


def _split_login(url: str) -> tuple[str, str | None]:
    oracle_login = _ORACLE_LOGIN.search(url)
    login = oracle_login or _LOGIN.search(url)
    if login is None or _PORT_THEN_PROPERTIES.match(login["password"]):
        return url, None
    password = login["password"].strip('"') if oracle_login else unquote(login["password"])
    return url[: login.end("user")] + url[login.end() :], password
