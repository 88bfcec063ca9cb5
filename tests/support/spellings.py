"""One table, as different programs and countries would save it. The seed decides every choice."""

import csv
import datetime as dt
import json
import sqlite3
import unicodedata
from contextlib import closing
from dataclasses import dataclass
from decimal import Decimal
from xml.etree import ElementTree

import fastavro
import pyarrow as pa
import pyarrow.feather
import pyarrow.orc
import pyarrow.parquet as pq

from support import formats

CATEGORIES = [
    ["EMEA", "NA", "APAC"],
    ["red", "N/A", "null", "blue"],
    ["True", "False", "Unknown"],
    ["007", "012", "A13"],
    ["1.0", "2.5", "n.a."],
    ["Zürich", "Genève", "Besançon"],
]
NAME_STYLES = [
    lambda name: name,
    str.upper,
    lambda name: name.replace("_", " ").title(),
    lambda name: name.title().replace("_", ""),
    lambda name: name.replace("_", "-"),
]


def draw_table(random, rows):
    """Columns as lists, with a label `y` that depends on each of them. The first row settles every spelling."""
    start = dt.datetime(2025, 1, 1)
    columns = {
        "row_id": list(range(rows)),
        "unit_price": [round(random.uniform(0, 4000), 2) for _ in range(rows)],
        "item_count": [random.randrange(-5, 2000) for _ in range(rows)],
        "store_id": [random.randrange(1, 5) for _ in range(rows)],
        "is_member": [random.random() < 0.5 for _ in range(rows)],
        "order_day": [(start + dt.timedelta(days=random.randrange(360))).date() for _ in range(rows)],
        "paid_at": [start + dt.timedelta(seconds=random.randrange(360 * 86400)) for _ in range(rows)],
        "tag_list": [random.sample(["new", "sale", "été"], random.randrange(3)) for _ in range(rows)],
    }
    kinds = random.sample(CATEGORIES, 3)
    for place, values in enumerate(kinds):
        columns[f"kind_{'abc'[place]}"] = random.choices(values, k=rows)
    for name, values in columns.items():
        if name not in ("row_id", "tag_list"):
            columns[name] = [None if row and random.random() < 0.08 else value for row, value in enumerate(values)]
    for place, values in enumerate(kinds):
        columns[f"kind_{'abc'[place]}"][0] = values[0]
    columns["unit_price"][0] = 12.5
    columns["order_day"][0] = dt.date(2025, 3, 25)
    columns["paid_at"][0] = dt.datetime(2025, 3, 25, 8, 30)

    effects = {}
    label = [0.0] * rows
    for name, values in list(columns.items())[1:]:
        for row, value in enumerate(values):
            label[row] += effects.setdefault((name, _group(value)), random.uniform(0, 100))
    return columns | {"y": [round(value, 1) for value in label]}


def _group(value):
    if isinstance(value, dt.date):
        return getattr(value, "hour", 0) // 12, value.month // 7
    if isinstance(value, list):
        return "été" in value
    if type(value) in (int, float) and not 0 < value < 5:
        return value > 1000
    return value


@dataclass(frozen=True)
class Spelling:
    """How values become text, in a format or a column that has no type for them."""

    decimal: str
    thousands: str
    date: str
    clock: str
    booleans: tuple[str, str]
    normal_form: str

    @classmethod
    def draw(cls, random):
        decimal = random.choice(".,")
        return cls(
            decimal=decimal,
            thousands=random.choice(["", "", "'"]),
            date=random.choice(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y"]),
            clock=random.choice([" %H:%M:%S", " %H:%M:%S.000"]),
            booleans=random.choice([("false", "true"), ("False", "True"), ("FALSE", "TRUE")]),
            normal_form=random.choice(["NFC", "NFC", "NFD"]),
        )

    def text(self, value):
        if isinstance(value, bool):
            return self.booleans[value]
        if isinstance(value, int | float):
            return f"{value:,}".translate({ord(","): self.thousands, ord("."): self.decimal})
        if isinstance(value, dt.datetime):
            return value.strftime(self.date + self.clock)
        if isinstance(value, dt.date):
            return value.strftime(self.date)
        if isinstance(value, list):
            return json.dumps(value)
        return unicodedata.normalize(self.normal_form, value)


def delimited(columns, path, random, for_training):
    spelling = Spelling.draw(random)
    encodings = ["utf-8", "utf-8-sig", "utf-16", *(["cp1252"] if spelling.normal_form == "NFC" else [])]
    missing = random.choice(["", "", "NULL", r"\N"])
    delimiter = random.choice(";\t" if spelling.decimal == "," else ",;\t|")
    with open(path, "w", newline="", encoding=random.choice(encodings)) as file:
        file.write(random.choice(["", "", "Nightly extract\r\n\r\n"]))
        writer = csv.writer(file, delimiter=delimiter, quoting=random.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
        writer.writerow(columns)
        for row in zip(*columns.values(), strict=True):
            writer.writerow(missing if value is None else spelling.text(value) for value in row)
    return {}


def json_lines(columns, path, random, for_training):
    """A batch may have its times as pandas writes them, and whole numbers as floats."""
    per_second = None if for_training else random.choice([None, 1, 1000, 10**9])
    as_floats = not for_training and random.random() < 0.5
    omit_nulls = random.random() < 0.5

    def plain(value):
        if isinstance(value, dt.date) and per_second:
            time = dt.datetime.fromisoformat(value.isoformat()).replace(tzinfo=dt.UTC)
            return int(time.timestamp()) * per_second
        if isinstance(value, dt.date):
            return value.isoformat()
        return float(value) if as_floats and type(value) is int else value

    rows = (zip(columns, row, strict=True) for row in zip(*columns.values(), strict=True))
    records = [{name: plain(value) for name, value in row if value is not None or not omit_nulls} for row in rows]
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return {}


def xml(columns, path, random, for_training):
    spelling = Spelling.draw(random)
    root = ElementTree.Element("rows")
    for row in zip(*columns.values(), strict=True):
        element = ElementTree.SubElement(root, "row")
        for name, value in zip(columns, row, strict=True):
            ElementTree.SubElement(element, name.replace(" ", "_")).text = (
                None if value is None else spelling.text(value)
            )
    ElementTree.ElementTree(root).write(path, "utf-8")
    return {}


def workbook(columns, path, random, for_training):
    rows = zip(*columns.values(), strict=True)
    cells = [[json.dumps(value) if isinstance(value, list) else value for value in row] for row in rows]
    formats.workbook({random.choice(["Sheet1", "orders"]): [list(columns), *cells]}, path)
    return {}


def _arrow_table(columns, random, for_training, time_units):
    arrays = []
    for values in columns.values():
        array = pa.array(values)
        if pa.types.is_integer(array.type):
            array = array.cast(random.choice([pa.int64(), pa.int32(), *([] if for_training else [pa.float64()])]))
        elif pa.types.is_floating(array.type) and random.random() < 0.3:
            array = pa.array([None if value is None else Decimal(f"{value:.2f}") for value in values])
        elif pa.types.is_timestamp(array.type):
            array = array.cast(pa.timestamp(random.choice(time_units), random.choice([None, "UTC"])))
        elif pa.types.is_date(array.type) and not for_training and random.random() < 0.5:
            array = array.cast(pa.timestamp("ns"))
        elif pa.types.is_string(array.type) and not for_training:
            array = _as_a_reader_would_type(array)
        arrays.append(array)
    return pa.table(arrays, list(columns))


def _as_a_reader_would_type(texts):
    """A program that loads a batch in which all values look like numbers or booleans makes them so."""
    for kind in (pa.int64(), pa.float64(), pa.bool_()):
        try:
            return texts.cast(kind)
        except pa.ArrowInvalid:
            continue
    return texts


def parquet(columns, path, random, for_training):
    pq.write_table(_arrow_table(columns, random, for_training, ["ms", "us", "ns"]), path)
    return {}


def feather(columns, path, random, for_training):
    pyarrow.feather.write_feather(_arrow_table(columns, random, for_training, ["s", "us", "ns"]), path)
    return {}


def orc(columns, path, random, for_training):
    pyarrow.orc.write_table(_arrow_table(columns, random, for_training, ["ns"]), path)
    return {}


def avro(columns, path, random, for_training):
    kinds = {
        int: "long",
        float: "double",
        bool: "boolean",
        str: "string",
        list: {"type": "array", "items": "string"},
        dt.date: {"type": "int", "logicalType": "date"},
        dt.datetime: {"type": "long", "logicalType": "local-timestamp-micros"},
    }
    names = [name.replace(" ", "_").replace("-", "_") for name in columns]
    fields = [
        {"name": name, "type": ["null", kinds[type(values[0])]]}
        for name, values in zip(names, columns.values(), strict=True)
    ]
    records = [dict(zip(names, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    with open(path, "wb") as file:
        fastavro.writer(file, {"type": "record", "name": "Row", "fields": fields}, records)
    return {}


def sqlite(columns, path, random, for_training):
    kinds = {int: "INTEGER", float: "REAL", bool: "BOOLEAN", dt.date: "DATE", dt.datetime: "TIMESTAMP"}
    declared = ", ".join(f'"{name}" {kinds.get(type(values[0]), "TEXT")}' for name, values in columns.items())

    def stored(value):
        return json.dumps(value) if isinstance(value, list) else str(value) if isinstance(value, dt.date) else value

    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(f"CREATE TABLE orders ({declared})")
        rows = [[stored(value) for value in row] for row in zip(*columns.values(), strict=True)]
        connection.executemany(f"INSERT INTO orders VALUES ({', '.join('?' * len(columns))})", rows)
    return {"table": "orders"}


SAVERS = [delimited, json_lines, xml, workbook, parquet, feather, orc, avro, sqlite]
"""Each takes the columns, a path, a `random.Random` and whether the file is for training, and gives the settings that
the file needs."""
HOLD_LISTS = [json_lines, parquet, feather, orc, avro]


def restyled(columns, random):
    """With the names in some other style, and the columns in another order."""
    style = random.choice(NAME_STYLES)
    names = random.sample(list(columns), len(columns))
    return {name if name == "y" else style(name): columns[name] for name in names}
