"""The options of Snowflake's ADBC driver, from a URL. The driver's own URLs demand the password inside them."""

from urllib.parse import parse_qsl, unquote, urlsplit

from shardline.errors import SettingError

_KEY = ("source", "uri")
_SQL = "adbc.snowflake.sql."
_CLIENT = "adbc.snowflake.sql.client_option."
_HTTPS_PORT = 443
# Any other name in the URL is one of the driver's options in full, or a parameter of the session.
_FULL_NAMES = {
    "account": f"{_SQL}account",
    "warehouse": f"{_SQL}warehouse",
    "role": f"{_SQL}role",
    "protocol": f"{_SQL}uri.protocol",
    "private_key_file": f"{_CLIENT}jwt_private_key",
}
_AUTHENTICATORS = {"oauth": "auth_oauth", "programmatic_access_token": "auth_pat"}
_REQUIRED = {
    "TIMEZONE": "UTC",
    # In nanoseconds, the default, times outside 1677 to 2262 wrap round.
    f"{_CLIENT}max_timestamp_precision": "microseconds",
    f"{_CLIENT}use_high_precision": "true",
}


def driver_options(url: str, password: str | None) -> dict[str, str]:
    parts = urlsplit(url)
    given = dict(parse_qsl(parts.query))
    path = [unquote(part) for part in parts.path.split("/") if part]
    if not parts.hostname or not parts.username or len(path) > 2:
        raise SettingError(_KEY, "must be like snowflake://USER@ACCOUNT/DATABASE/SCHEMA?warehouse=W")

    options = {"username": unquote(parts.username), f"{_CLIENT}disable_telemetry": "true"}
    options.update(zip((f"{_SQL}db", f"{_SQL}schema"), path, strict=False))
    if "account" in given:  # Then the URL names a host, such as a private link.
        options[f"{_SQL}uri.host"] = parts.hostname
        options[f"{_SQL}uri.port"] = str(parts.port or _HTTPS_PORT)
    else:
        options[f"{_SQL}account"] = parts.hostname.removesuffix(".snowflakecomputing.com")

    authenticator = given.pop("authenticator", None)
    if authenticator:
        options |= _login_by_token(authenticator, given.pop("token", password))
    else:
        options |= _login_by_password_or_key(password, has_key_file="private_key_file" in given)

    for name, value in given.items():
        options[_FULL_NAMES.get(name, name)] = value
    return options | _REQUIRED


def _login_by_token(authenticator: str, token: str | None) -> dict[str, str]:
    if authenticator.lower() not in _AUTHENTICATORS:
        raise SettingError(_KEY, f"`authenticator` must be one of {', '.join(_AUTHENTICATORS)}")
    options = {f"{_SQL}auth_type": _AUTHENTICATORS[authenticator.lower()]}
    if token:
        options[f"{_CLIENT}auth_token"] = token
    return options


def _login_by_password_or_key(password: str | None, has_key_file: bool) -> dict[str, str]:
    if password and "PRIVATE KEY-----" in password:
        return {f"{_SQL}auth_type": "auth_jwt", f"{_CLIENT}jwt_private_key_pkcs8_value": password}
    options = {}
    if has_key_file:
        options[f"{_SQL}auth_type"] = "auth_jwt"
    if password:
        options["password"] = password
    return options
