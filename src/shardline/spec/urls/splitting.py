"""Taking the secrets out of any URI, and out of a text that has URLs in it."""

import re

from shardline.spec.urls import database_grammar, file_grammar
from shardline.spec.urls.url import SECRET_NAME, Url, links, scheme

# DuckDB and SQLite have no login, only a path.
_PATH_SCHEMES = ("file", "zip", "tar", "github", "duckdb", "sqlite")
_WRAPPED_URL = re.compile(r"\w+::")  # As in simplecache::s3://bucket/a.csv.
_URL_IN_TEXT = re.compile(r"""(?<![\w+.-])(?:jdbc:|[A-Za-z][\w+.-]+://)[^\s'"]+""")
_PARAMETER_IN_TEXT = re.compile(rf"([?&](?:{SECRET_NAME}|sig|[\w-]*signature|delegation)=)[^&\s'\"]+", re.IGNORECASE)


def is_database(uri: str) -> bool:
    """Whether a URI is read as that of a database server, as one is whose scheme is no known file system's."""
    is_path = uri.partition(":")[0] in _PATH_SCHEMES  # In another case, it is no scheme that we know.
    return scheme(uri) not in ("", *file_grammar.SCHEMES) and not is_path and not _WRAPPED_URL.match(uri)


def split_secrets(uri: str) -> Url:
    """A path, a URL or a chain as it may be shown, and what came out of it: for a chain, of its first such link."""
    if is_database(uri):
        return database_grammar.split(uri)
    chain = [file_grammar.split(link) for link in links(uri)]
    shown = "::".join(url.shown for url in chain)
    secrets = next((url.secrets for url in chain if url.secrets), None)
    return Url(shown, secrets)


def without_secrets(uri: str) -> str:
    return split_secrets(uri).shown


def holds_secret(text: str) -> bool:
    """Whether a text is a URL with a secret, or has one in it."""
    return any(split_secrets(url).secrets for url in [text, *_URL_IN_TEXT.findall(text)])


def redacted(text: str) -> str:
    """A message without the secrets of the URLs in it, for when it repeats what was typed or what a library said."""
    text = _URL_IN_TEXT.sub(lambda url: without_secrets(url[0]), text)
    return _PARAMETER_IN_TEXT.sub(r"\1***", text)
