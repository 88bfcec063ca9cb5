"""Keeping the secrets of files' URLs until the files are opened.

They wait in one environment variable, which child processes inherit, and which a pod can be given from a Secret.
"""

import os
import re
import threading

from shardline.spec.urls import file_grammar
from shardline.spec.urls.url import WEB, TypedSecrets, Url, links, scheme

URLS_VARIABLE = "SHARDLINE_SECRET_URLS"
"""Whole URLs, secrets included, with white space between them."""

# Linux starts no process that has a variable of more than 128 KiB.
_MOST_CHARACTERS = 2**16
_BETWEEN_URLS = re.compile(r"\s+(?=\w+://)")  # A space within a URL does not end it.

_writing_variable = threading.Lock()


def hide(uri: str) -> str:
    """A file's URI without its secrets, which `with_secrets` then knows in this process and in those that it starts.

    A database's URL is returned as it is.
    """
    shown_links = []
    for link in links(uri):
        url = file_grammar.split(link)
        if url.secrets:
            _remember(link, url.shown)
        shown_links.append(url.shown)
    return "::".join(shown_links)


def with_secrets(link: str) -> Url:
    """A file's URL with its own secrets, or else with those of the nearest known URL on the same server.

    A login serves the whole server. A signature serves the URL that it came with, and what lies below that.
    """
    wanted = file_grammar.split(link)
    if wanted.secrets:
        return wanted
    known = map(file_grammar.split, _remembered())
    on_server = [url for url in known if url.server == wanted.server]

    above = [url for url in on_server if wanted.shown.startswith(_scope(url))]
    if above:
        nearest = max(above, key=lambda url: (url.shown == wanted.shown, len(_scope(url))))
        return Url(wanted.shown, nearest.secrets)
    for _, secrets in on_server:
        if secrets and secrets.password is not None:
            return Url(wanted.shown, TypedSecrets(secrets.password, user=secrets.user))
    return wanted


def _scope(url: Url) -> str:
    """What all the URLs start with that this one stands for, since it may have a pattern or a parameter in it."""
    wildcards = r"[*{]" if scheme(url.shown) in WEB else r"[*?\[{]"
    return re.split(wildcards, url.shown)[0].rstrip("/")


def _remembered() -> list[str]:
    """The newest first."""
    text = os.environ.get(URLS_VARIABLE, "").strip()
    return _BETWEEN_URLS.split(text) if text else []


def _remember(link: str, shown: str) -> None:
    with _writing_variable:
        others = [known for known in _remembered() if file_grammar.split(known).shown != shown]
        while others and len("\n".join([link, *others])) > _MOST_CHARACTERS:
            others.pop()
        os.environ[URLS_VARIABLE] = "\n".join([link, *others])
