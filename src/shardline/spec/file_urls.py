"""TEMPORARY: import these from `shardline.spec.urls`."""

from types import SimpleNamespace

from shardline.spec import urls
from shardline.spec.urls import SECRET_NAME, URLS_VARIABLE, hide, links, without_secrets

__all__ = ["SECRET_NAME", "URLS_VARIABLE", "hide", "links", "with_secrets", "without_secrets"]


def with_secrets(url: str) -> SimpleNamespace:
    secrets = urls.with_secrets(url).secrets
    return SimpleNamespace(has_secret=bool(secrets), query=secrets.query if secrets else "")
