import csv
import datetime as dt
import gzip
import io
import json
import zipfile
from pathlib import Path

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shardline import InputError
from shardline.formats.csv import blocks, reader, records
from shardline.sources.opening import open_source
from shardline.spec.source import SourceSettings
from shardline.tables.source import ReadLog, ReadStopped, revised_source

CLEAN = 'id,city,price\n1,Zürich,1.5\n2,"Paris, TX",\n3,"two\nlines",3\n'
ROWS = {"id": [1, 2, 3], "city": ["Zürich", "Paris, TX", "two\nlines"], "price": [1.5, None, 3.0]}


def zipped(**members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def counting(rows, last):
    """More rows than the sample that types are guessed from, and then one more."""
    return "n,x\n" + "".join(f"{n},{n % 1000 + 1000}\n" for n in range(rows)) + f"{rows},{last}\n"


SAVED_AS = {
    "clean": CLEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 with no mark": CLEAN.encode("utf-16-le"),
    "windows-1252": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "zip": zipped(**{"a.csv": CLEAN, "__MACOSX/._a.csv": b"\0\1"}),
    "mixed line ends": 'id,city,price\r\n1,Zürich,1.5\r2,"Paris, TX",\n3,"two\nlines",3',
    "semicolons": 'id;city;price\n1;Zürich;1.5\n2;Paris, TX;\n3;"two\nlines";3\n',
    "tabs": 'id\tcity\tprice\n1\tZürich\t1.5\n2\tParis, TX\t\n3\t"two\nlines"\t3\n',
    "spaces around cells": 'id, city, price\n 1 , Zürich, 1.5 \n2, "Paris, TX" , \n3,  "two\nlines",3\n',
    "all quoted": '"id","city","price"\n"1","Zürich","1.5"\n"2","Paris, TX",""\n"3","two\nlines","3"\n',
    "sep line": "sep=,\n" + CLEAN,
    "title": "Prices by city\n\n" + CLEAN,
    "padded title": "Prices by city,,\n,,\n" + CLEAN,
    "blank lines": CLEAN.replace("1.5\n", "1.5\n\n   \n,,\n") + "\n\n",
    "unnamed empty columns": 'id,city,price,,\n1,Zürich,1.5,,\n2,"Paris, TX",,,\n3,"two\nlines",3,,\n',
    "decimal commas": 'id;city;price\n1;Zürich;1,5\n2;Paris, TX;\n3;"two\nlines";3\n',
    "units": CLEAN.replace("price\n", "price\n,,(EUR)\n"),
    "column groups": "Place,,\n" + CLEAN,
    "total": CLEAN + "Total,,4.5\n\n",
    "code fence": f"```csv\n{CLEAN}```\n",
    "hive": 'id\1city\1price\n1\1Zürich\0011.5\n2\1Paris, TX\1\\N\n3\1"two\nlines"\0013\n',
    "a unit alone": CLEAN.replace("price\n", "price\n,,EUR\n"),
    "NA": CLEAN.replace('TX",', 'TX",NA'),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_as_people_save_it_reads_as_the_clean_one(convert, form):
    assert convert(SAVED_AS[form]).to_pydict() == ROWS


@pytest.mark.parametrize(
    ("cells", "kind", "values"),
    [
        (["01234", "99501"], pa.string(), ["01234", "99501"]),
        (["9007199254740993123", "", "-1"], pa.int64(), [9007199254740993123, None, -1]),
        (["99999999999999999999999", "1"], pa.string(), ["99999999999999999999999", "1"]),
        (["1", '" "', "NA", "nan", "2.5e1"], pa.float64(), [1, None, None, None, 25]),
        (['"1,234"', '"1,234,567.5"', "12"], pa.float64(), [1234, 1234567.5, 12]),
        (['"1.234,5"', "1.000", "1 000"], pa.float64(), [1234.5, 1000, 1000]),
        (["01/02/2026", "13/2/2026"], pa.date32(), [dt.date(2026, 2, 1), dt.date(2026, 2, 13)]),
        (["01/02/2026", "2/13/2026"], pa.date32(), [dt.date(2026, 1, 2), dt.date(2026, 2, 13)]),
        (["01.02.2026", "1-Feb-2026", '"February 1, 2026"', "2026/2/1"], pa.date32(), [dt.date(2026, 2, 1)] * 4),
        (
            ["1/31/2026 12:05 AM", "1/31/2026 1:05:09 pm"],
            pa.timestamp("us"),
            [dt.datetime(2026, 1, 31, 0, 5), dt.datetime(2026, 1, 31, 13, 5, 9)],
        ),
        (["(1.5)", "2.5-", "\uff11\uff12"], pa.float64(), [-1.5, -2.5, 12]),
        (["(1)", "(2)"], pa.string(), ["(1)", "(2)"]),
        (["0x10", "0x11"], pa.string(), ["0x10", "0x11"]),
        (["DE", "NA", "FR"], pa.string(), ["DE", "NA", "FR"]),
        (["male", "NA", "None"], pa.string(), ["male", None, "None"]),
        (["yes", "no"], pa.string(), ["yes", "no"]),
        (["True", "false"], pa.bool_(), [True, False]),
        (['" kept "', '5" disk'], pa.string(), [" kept ", '5" disk']),
        (["2026-01-31", ""], pa.date32(), [dt.date(2026, 1, 31), None]),
        (
            ["1500-01-01", "2026-01-31 08:00"],
            pa.timestamp("us"),
            [dt.datetime(1500, 1, 1), dt.datetime(2026, 1, 31, 8)],
        ),
        (
            ["2026-01-31T09:00:00.09+01:00", "2026-01-31 08:00:00 UTC"],
            pa.timestamp("us", "UTC"),
            [dt.datetime(2026, 1, 31, 8, 0, 0, 90000, dt.UTC), dt.datetime(2026, 1, 31, 8, tzinfo=dt.UTC)],
        ),
    ],
)
def test_types_are_inferred_without_changing_a_value(convert, cells, kind, values):
    column = convert("n,x\n" + "".join(f"{n},{cell}\n" for n, cell in enumerate(cells)))["x"]
    assert (column.type, column.to_pylist()) == (kind, values)


@pytest.mark.parametrize(("last", "first_value", "last_value"), [("1.5", 1000.0, 1.5), ("007", "1000", "007")])
def test_a_late_value_widens_its_column_in_every_partition(convert, last, first_value, last_value):
    column = convert(counting(150_000, last), partition_size="400KB")["x"]
    assert (len(column), column[0].as_py(), column[-1].as_py()) == (150_001, first_value, last_value)
    assert type(column[0].as_py()) is type(first_value)


def test_late_text_among_numbers_is_an_error_that_says_where_and_what_to_do(convert):
    with pytest.raises(InputError, match=r"data.csv, line 150002: column 'x' has 'oops'.*source.types"):
        convert(counting(150_000, "oops"), partition_size="400KB")


def test_what_is_ambiguous_is_asked_and_never_guessed(convert):
    with pytest.raises(InputError, match="source.decimal: column 'x' has 1,234"):
        convert("n;x\n1;1,234\n")
    assert convert("n;x\n1;1,234\n", decimal=",")["x"][0].as_py() == 1.234
    assert convert("n;x\n1.5;1,234\n")["x"][0].as_py() == 1234
    early = "n,day\n" + "1,01/02/2026\n" * 100_000
    with pytest.raises(InputError, match="source.day_first: no date in column 'day' shows"):
        convert(early)
    assert convert(early, day_first=False)["day"][0].as_py() == dt.date(2026, 1, 2)
    assert convert(early + "2,13/02/2026\n", partition_size="500KB")["day"][0].as_py() == dt.date(2026, 2, 1)


def test_amounts_that_stay_text_get_a_note(convert):
    assert convert("n,x\n1,$4.50\n2,$12\n")["x"].to_pylist() == ["$4.50", "$12"]
    assert "column 'x' is text, because of the sign in values like '$4.50'" in convert.result.notices[0]


def test_a_point_that_could_group_thousands_gets_a_note(convert):
    assert convert("n;x\n1;1.234\n2;56\n")["x"].to_pylist() == [1.234, 56]
    assert "the point in numbers like 1.234 was read as a decimal mark" in convert.result.notices[0]
    convert("n;x\n1;1.234\n2;5.6\n")
    assert convert.result.notices == []


def test_a_few_strays_that_make_a_short_column_text_get_a_note(convert):
    convert("n,x\n1,4.5\n2,about 3\n3,7\n4,NA\n")
    assert "column 'x' is text, because of values like 'about 3'" in convert.result.notices[0]


@pytest.mark.parametrize(
    ("text", "width"),
    [("label,text\n1,it's 3 4 5\n0,'twas 6 7 8\n", 2), ("text\n1 2 x\n3 4 y\n", 1), ("n\n1 234\n5 678\n", 1)],
)
def test_spaces_and_apostrophes_in_text_part_nothing(convert, text, width):
    assert convert(text).shape == (2, width)


def test_numbers_in_aligned_columns(convert):
    text = ' 18.0   8  ?\t"ford torino"\n  9.5  12  130.0\t"vw  golf" \n'
    assert [list(row.values()) for row in convert(text * 2, null_values="?").to_pylist()[:2]] == [
        [18, 8, None, "ford torino"],
        [9.5, 12, 130, "vw  golf"],
    ]
    assert convert("a  b\nx y\n", delimiter="whitespace").to_pydict() == {"a": ["x"], "b": ["y"]}


def test_a_footer_is_skipped_when_asked(convert):
    assert convert(CLEAN + "\nSource: a survey\n(c) 2026,,\n\n", skip_footer=2).to_pydict() == ROWS
    assert len(convert("a,n\nx,1\nTotal,1\n", skip_footer=0)) == 2


def test_bad_rows_are_set_aside_with_their_lines(convert):
    lines = ["n,note", *(f'{n},"a\nb"' for n in range(2000))]
    lines[5], lines[900], lines[1800] = "4", "1,2,3", "many,x"
    text = "\n".join(lines) + "\n"
    table = convert(text, max_bad_rows=3, partition_size="3KB")
    rejected = [json.loads(line) for line in Path(f"{convert.result.uri}.rejected.jsonl").read_text().splitlines()]
    assert len(table) == 1997
    assert [row["content"] for row in rejected] == ["4", "1,2,3", "many,x"]
    assert [text.split("\n")[row["line"] - 1] for row in rejected] == ["4", "1,2,3", "many,x"]
    assert rejected[1]["reason"] == "the row has 3 cells, not 2"
    with pytest.raises(InputError, match="line 10: the row has 1 cell, not 2.*more than 2 bad rows"):
        convert(text, max_bad_rows=2, partition_size="3KB")


def test_an_unclosed_quote_is_an_error_whatever_the_limit(convert):
    with pytest.raises(InputError, match="line 3: a quote opens here and is never closed"):
        convert('a,b\n1,x\n2,"y\n3,z\n', max_bad_rows=100)


def test_a_file_with_no_header(convert):
    text = "| junk\n39, State-gov, ?\n50, Private, 7\n"
    assert convert(text, null_values="?").column_names == ["column_1", "column_2", "column_3"]
    assert any("no header" in notice for notice in convert.result.notices)
    assert convert(text, null_values="?", columns=["a", "b", "c"]).to_pylist()[0] == {
        "a": 39,
        "b": "State-gov",
        "c": None,
    }
    with pytest.raises(InputError, match="lists 2 names, but the rows of .* have 3 cells"):
        convert(text, columns=["a", "b"])


def test_declared_types_are_lenient_about_spelling_but_not_about_value(convert):
    table = convert("a,b\n007,yes\n7.0,0\n7.5,no\n", types={"a": "int", "b": "bool"}, max_bad_rows=1)
    assert table.to_pydict() == {"a": [7, 7], "b": [True, False]}


def test_a_folder_matches_columns_by_name_and_types_blank_ones_from_other_files(convert, tmp_path):
    folder = tmp_path / "days"
    folder.mkdir()
    files = {"1.csv": "a,b\n1,\n", "2.csv": "b,a\n2.5,2\n", "3.csv": "", "_SUCCESS": "x", ".hidden": "y"}
    for name, content in files.items():
        (folder / name).write_text(content)
    assert convert(folder).to_pydict() == convert(folder / "*.csv").to_pydict() == {"a": [1, 2], "b": [None, 2.5]}
    (folder / "4.csv").write_text("a,c\n1,2\n")
    with pytest.raises(InputError, match="4.csv does not have the columns of .* lacks 'b' and adds 'c'"):
        convert(folder)


def test_a_cut_gzip_is_an_error(convert):
    with pytest.raises(InputError, match="damaged or cut short"):
        convert(gzip.compress(counting(5000, 1).encode())[:-20])


def test_rows_inside_one_long_cell_fall_back_to_one_reader(convert):
    cell = "7,looks like a row\n" * 20_000
    table = convert(f'n,x\n1,a\n2,"{cell}"\n3,b\n', partition_size="100KB")
    assert table.to_pydict() == {"n": [1, 2, 3], "x": ["a", cell, "b"]}
    assert any("read by one worker" in notice for notice in convert.result.notices)


CELL = st.text('ab ,"\n\r', max_size=12)


@pytest.mark.slow
@settings(max_examples=150)
@given(
    rows=st.lists(st.tuples(CELL, CELL), min_size=1, max_size=12),
    size=st.integers(1, 60),
    look=st.integers(1, 30),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_a_csv_gives_the_same_rows_wherever_it_is_split(tmp_path_factory, rows, size, look, line_end):
    path = tmp_path_factory.mktemp("split") / "data.csv"
    with open(path, "w", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC, lineterminator=line_end)
        writer.writerows([("n", "a", "b"), *((n, *row) for n, row in enumerate(rows))])
    with pytest.MonkeyPatch.context() as patch:
        # Tiny windows make the guesses go wrong as they would in a large file.
        patch.setattr(reader, "_LOOK_BEHIND", look)
        patch.setattr(records, "_LOOK_BACK", look)
        patch.setattr(blocks, "_LOOK_AHEAD", look)
        layout = {"delimiter": ",", "header": True, "types": {"a": "string", "b": "string"}}
        opened = open_source(SourceSettings(uri=str(path), partition_size=size, **layout), {})
        while opened:
            logs = [ReadLog(limit=100) for _ in opened.partitions()]
            found = []
            for partition, log in zip(opened.partitions(), logs, strict=True):
                try:
                    found += [row for batch in opened.read(partition, log) for row in batch.table.to_pylist()]
                except ReadStopped:
                    continue
            opened = revised_source(opened, [log.observations for log in logs])
    assert found == [{"n": n, "a": a or None, "b": b or None} for n, (a, b) in enumerate(rows)]
