"""File formats as another package would write them: two right ones, and some that each break one promise."""

import json
import struct
import threading
from itertools import islice

from shardline.plugins import Section, pa
from shardline.plugins.formats import BadRow, FileFormat


class LinesSettings(Section):
    lines_per_table: int = 64
    """How many lines make a table."""


class Lines(FileFormat):
    """A JSON object a line. Each table has the types that its own values show."""

    name = "lines"
    Settings = LinesSettings
    extensions = ("lines",)

    def read(self, stream, settings):
        numbered = enumerate(stream, 1)
        while block := list(islice(numbered, settings.lines_per_table)):
            rows = []
            for number, line in block:
                if line.startswith(b"{"):
                    rows.append(json.loads(line))
                else:
                    yield BadRow(number, "it is no object", line.decode().strip())
            yield pa.Table.from_pylist(rows)

    def write(self, sink, rows):
        for table in rows.tables():
            sink.write("".join(json.dumps(row) + "\n" for row in table.to_pylist()).encode())


class TextLines(Lines):
    name = "text_lines"
    extensions = ("text_lines",)
    cells_are_text = True


class Trailer(FileFormat):
    """Told by its first bytes, and read from its end, where it has the number of rows."""

    name = "trailer"
    seeks = True

    def recognises(self, file):
        return file.head.startswith(b"TRAILER")

    def read(self, stream, settings):
        stream.seek(-4, 2)
        (count,) = struct.unpack("<i", stream.read())
        yield pa.table({"n": range(count)})


class ImportsArrow(Lines):
    name = "imports_arrow"
    __module__ = "support.data"


class WhereSettings(Section):
    where: str | None = None


class TakesACommonKey(Lines):
    name = "takes_a_common_key"
    Settings = WhereSettings


class RecognisesNothing(Lines):
    name = "recognises_nothing"

    def recognises(self, file):
        return False


class RecognisesCsv(Lines):
    name = "recognises_csv"

    def recognises(self, file):
        return file.extension == "csv"


class LosesARow(Lines):
    name = "loses_a_row"

    def read(self, stream, settings):
        stream.readline()
        yield from super().read(stream, settings)


class SeeksUnasked(Lines):
    name = "seeks_unasked"

    def read(self, stream, settings):
        stream.seek(0, 2)
        stream.seek(0)
        yield from super().read(stream, settings)


class HidesBadRows(Lines):
    name = "hides_bad_rows"

    def read(self, stream, settings):
        return (item for item in super().read(stream, settings) if not isinstance(item, BadRow))


class HoldsALock(Lines):
    name = "holds_a_lock"

    def __init__(self):
        self.lock = threading.Lock()


class NeverChanges(Lines):
    name = "never_changes"

    def open(self, files, settings):
        source = super().open(files, settings)
        source.fingerprint = str
        return source


class CrashesOnDamage(Lines):
    name = "crashes_on_damage"

    def read(self, stream, settings):
        try:
            yield from super().read(stream, settings)
        except ValueError:
            raise RuntimeError("bad line") from None


class WritesHalf(Lines):
    name = "writes_half"

    def write(self, sink, rows):
        (table,) = rows.tables()
        sink.write("".join(json.dumps(row) + "\n" for row in table.to_pylist()[::2]).encode())


class YieldsDicts(Lines):
    name = "yields_dicts"

    def read(self, stream, settings):
        return map(json.loads, stream)
