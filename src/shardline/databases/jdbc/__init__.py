"""Any database with a JDBC driver, on a JVM in this process."""

from shardline.databases.base import Database
from shardline.spec.base import Section, Texts


class JdbcSettings(Section):
    """For a `jdbc:` URL."""

    jars: Texts = ()
    """For a `jdbc:` URL, the driver's jar files: paths, globs or fsspec URIs. Those in `CLASSPATH` count too."""


class Jdbc(Database):
    name = "jdbc"
    Settings = JdbcSettings
    schemes = ("jdbc",)
    extra = "jdbc"
    modules = ("jpype",)
