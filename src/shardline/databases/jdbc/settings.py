"""The keys that JDBC adds to `source`."""

from shardline.spec.base import Section, Texts


class JdbcSettings(Section):
    """For a `jdbc:` URL."""

    jars: Texts = ()
    """For a `jdbc:` URL, the driver's jar files: paths, globs or fsspec URIs. Those in `CLASSPATH` count too."""
