"""URLs of files and databases, and the secrets that people type into them.

`split_secrets` takes the secrets out when a URL is first seen, so no setting, message or stored file has them.
A database's then stay with its settings, in this process alone. A file's are needed wherever the file is opened,
so `hide` keeps them for `with_secrets` to look up.

No library splits these URLs well enough. Of the 23 with a secret in our tests (JDBC's forms, passwords that nobody
escaped, signatures), SQLAlchemy's `make_url` finds it in 8, and urllib and fsspec in 5 each.
"""

from shardline.spec.urls.known_files import URLS_VARIABLE, hide, with_secrets
from shardline.spec.urls.splitting import holds_secret, is_database, redacted, split_secrets, without_secrets
from shardline.spec.urls.url import AZURE, GCS, S3, SECRET_NAME, WEB, TypedSecrets, Url, links, scheme

__all__ = [
    "AZURE",
    "GCS",
    "S3",
    "SECRET_NAME",
    "URLS_VARIABLE",
    "WEB",
    "TypedSecrets",
    "Url",
    "hide",
    "holds_secret",
    "is_database",
    "links",
    "redacted",
    "scheme",
    "split_secrets",
    "with_secrets",
    "without_secrets",
]
