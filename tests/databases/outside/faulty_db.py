"""Databases that each break one clause of the contract."""

from dataclasses import replace

import pyarrow as pa
from notebook_db import Notebook, NotebookConnection

from shardline.plugins.databases import Dialect


def faulty(name, connection=NotebookConnection, **attributes):
    attributes = {"name": name, "schemes": (name,), "__module__": __name__, **attributes}
    return type(name, (Notebook,), {"connection": lambda _, *arguments: connection(*arguments), **attributes})


class Rounding(NotebookConnection):
    def describe(self, relation):
        columns = super().describe(relation)
        return [replace(column, type=pa.float32()) if column.name == "amount" else column for column in columns]


class Quoting(NotebookConnection):
    def bound(self, value):
        return f"'{value}'"


class ComparingWrongly(Dialect):
    def comparable(self, column, parameter):
        return f"date({parameter}, '+1 day')" if "low" in parameter else parameter


class LosingRanges(NotebookConnection):
    dialect = ComparingWrongly()


class Summing(Dialect):
    def checksum(self, columns):
        return "total(id) + total(min(amount, 1000))"


class SummingColumns(NotebookConnection):
    dialect = Summing()


class Undiagnosed(NotebookConnection):
    def diagnose(self, error):
        return None


schemeless = faulty("schemeless", schemes=("other",))
heavy = faulty("heavy")  # This module imports pyarrow.
greedy = faulty("greedy", recognises=lambda _, first_bytes: first_bytes.startswith(b"id,"))
rounding = faulty("rounding", Rounding)
quoting = faulty("quoting", Quoting)
gapped = faulty("gapped", LosingRanges)
summing = faulty("summing", SummingColumns)
undiagnosed = faulty("undiagnosed", Undiagnosed)
