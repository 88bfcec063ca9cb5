import datetime as dt
import json
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.formats import read

from shardline import InputError
from shardline.formats.documents import source
from shardline.formats.json import parser, values

ROWS = [{"id": 1, "city": "Zürich", "price": 1.5}, {"id": 2, "city": "NA", "price": None}]
FRAME = pd.DataFrame(ROWS)


def lines(*rows):
    return "".join((row if isinstance(row, str) else json.dumps(row)) + "\n" for row in rows)


SAVED_AS = {
    "lines": lines(*ROWS),
    "byte-order mark and blank lines": ("\r\n" + lines(*ROWS).replace("\n", "\r\n \r\n")).encode("utf-8-sig"),
    "utf-16": lines(*ROWS).encode("utf-16"),
    "windows-1252": lines(*(json.dumps(row, ensure_ascii=False) for row in ROWS)).encode("cp1252"),
    "array": json.dumps(ROWS),
    "array of one a line": "[\n" + ",\n".join(map(json.dumps, ROWS)) + "\n]",
    "indented objects": "\n".join(json.dumps(row, indent=1) for row in ROWS),
    "wrapped": json.dumps({"count": 2, "result": {"items": ROWS}}),
    "NaN": lines(*ROWS).replace("null", "NaN"),
    "n/a": lines(*ROWS).replace("null", '"n/a"'),
    "missing key": lines(*ROWS).replace(', "price": null', ""),
    "by column": json.dumps(FRAME.to_dict("list")),
    **{
        f"pandas {way}": FRAME.to_json(orient=way, index=way != "table")
        for way in ("columns", "index", "split", "table")
    },
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_json_as_people_save_it(convert, form):
    assert convert(SAVED_AS[form], "data.json").to_pylist() == ROWS


def test_nested_fields_are_flattened_and_json_keeps_its_own_types(convert):
    first = {"user": {"zip": "123", "at": {"day": "2026-01-31"}}, "big": 2**63 - 1, "huge": 10**30, "tags": ["a"]}
    second = {"user": None, "tags": "b", "items": [{"n": 1}, {"n": 1.5}], "odd": {"a": 1}, "never": None}
    assert convert(lines(first, second, {"odd": 5}), "data").to_pydict() == {
        "user.zip": ["123", None, None],
        "user.at.day": [dt.date(2026, 1, 31), None, None],
        "big": [2**63 - 1, None, None],
        "huge": [str(10**30), None, None],
        "tags": [["a"], ["b"], None],
        "items": [None, [{"n": 1.0}, {"n": 1.5}], None],
        "odd": [None, '{"a": 1}', "5"],
        "never": [None] * 3,
    }
    assert convert.result.notices == [
        "the numbers in 'user.zip' are in quotes, so are text unless in `source.types`",
        "'odd' holds objects among other values, so is kept as JSON text",
    ]


def test_the_servers_own_columns_in_a_request_log_get_no_note_on_their_quotes(convert):
    line = {"zip": "123", "served_version": "2", "served_request": "17", "served_prediction": {"label": "1"}}
    assert convert(lines(line, line), "data")["served_version"].to_pylist() == ["2", "2"]
    assert convert.result.notices == ["the numbers in 'zip' are in quotes, so are text unless in `source.types`"]


def test_what_first_appears_late_is_in_every_partition(convert, monkeypatch):
    monkeypatch.setattr(source, "SAMPLE", 100)
    early = [{"n": n, "day": None} for n in range(300)]
    table = convert(lines(*early, {"n": 0.5, "day": "2026-01-31", "new": {"a": True}}), "data", partition_size=2000)
    assert table.schema == pa.schema({"n": pa.float64(), "day": pa.date32(), "new.a": pa.bool_()})
    assert table["n"].to_pylist() == [*range(300), 0.5]
    with pytest.raises(InputError, match="line 301: column 'n' has 'many'.*source.types"):
        convert(lines(*early, {"n": "many"}), "data", partition_size=2000)


def test_a_declared_column_may_come_late_or_never(convert, monkeypatch):
    monkeypatch.setattr(source, "SAMPLE", 100)
    table = convert(lines(*[{"n": 1}] * 50, {"late": 2}), "data", types={"late": "float", "lat": "int"})
    assert table.to_pylist()[-1] == {"n": None, "late": 2, "lat": None}
    assert convert.result.notices == ["no record has the column 'lat'; did you mean 'late'?"]


@pytest.mark.parametrize("header", ["[1] name\tb", "<DATE>\t<TIME>", "ORC\tPAR1", "PAR1\tPAR2", "{id}\tb"])
def test_a_header_that_starts_like_another_format_is_still_a_header(convert, header):
    assert convert(f"{header}\n1\t2\n").column_names == header.split("\t")


def test_bad_lines_are_set_aside_with_their_numbers(convert):
    bad = {40: '{"n": 1,}', 90: '{"n": 1, "n": 2}', 150: "7", 160: r'{"n": "\ud800"}', 199: '{"n": 1'}
    text = lines(*(bad.get(n, {"n": n}) for n in range(200)))
    assert len(convert(text, "data", max_bad_rows=5, partition_size=500)) == 195
    rejected = map(json.loads, Path(f"{convert.result.uri}.rejected.jsonl").read_text().splitlines())
    assert {row["line"] - 1: row["content"] for row in rejected} == bad
    with pytest.raises(InputError, match="line 3: this is not JSON: expecting value"):
        convert('[{"n": 1},\n{"n": 2},\n]', "data")


def test_the_rows_are_asked_for_where_a_document_has_two_lists(convert):
    text = json.dumps({"users": ROWS, "orders": [{"n": 1}]})
    with pytest.raises(InputError, match="source.records: .* lists of objects at 'users', 'orders'"):
        convert(text, "data")
    assert convert(text * 2, "data", records="users").to_pylist() == ROWS * 2
    assert len(convert(text, "data", records=".")) == 1
    with pytest.raises(InputError, match="did you mean 'users'"):
        convert(text, "data", records="user")


SCALARS = st.none() | st.booleans() | st.integers(-9, 2**64) | st.floats(-1e9, 1e9) | st.text('x\n"é]', max_size=3)
KEYS = st.sampled_from("abc")
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner), max_leaves=4)


@pytest.mark.slow
@settings(max_examples=40)
@given(rows=st.lists(st.dictionaries(KEYS, VALUES), min_size=1, max_size=4), size=st.integers(10, 80))
def test_json_gives_the_same_rows_however_it_is_parsed_and_split(tmp_path_factory, rows, size):
    folder, rows = tmp_path_factory.mktemp("json"), [{"id": n} | row for n, row in enumerate(rows * 2)]
    (folder / "lines").write_text(lines(*rows))
    (folder / "array").write_text(json.dumps(rows, indent=1))
    split = read(folder / "lines", partition_size=size)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(values, "_CHUNK", size // 10)
        patch.setattr(parser, "_parse_with_arrow", lambda *arguments: None)
        assert read(folder / "array") == read(folder / "lines") == split
    assert split["id"].to_pylist() == list(range(len(rows)))


CATALOG = """<?xml version="1.0" encoding="ISO-8859-1"?>
<shop xmlns="urn:shop" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance">
  <about><owner>Zoë</owner></about>
  <books>
    <book id="007"><title>Café &amp; <b>more</b> tea</title><price currency="EUR">1.5</price>
      <by><name>A</name></by><by><name>B</name><born>1950</born></by></book>
    <book id="010"><title><![CDATA[<none>]]></title><price xsi:nil="true"/><day>2026-01-31</day>
      <by><name>C</name></by></book>
  </books>
</shop>"""


def test_xml_records_are_found_flattened_and_typed(convert):
    assert convert(CATALOG.encode("latin-1"), "data").to_pydict() == {
        "id": ["007", "010"],
        "title": ["Café & tea", "<none>"],
        "title.b": ["more", None],
        "price": [1.5, None],
        "price.currency": ["EUR", None],
        "by.name": [["A", "B"], ["C"]],
        "by.born": [[None, "1950"], None],
        "day": [None, dt.date(2026, 1, 31)],
    }
    assert "the rows are the elements at 'shop/books/book'" in convert.result.notices[0]
    assert convert(CATALOG.encode("latin-1"), "data", records="by")["name"].to_pylist() == ["A", "B", "C"]
    with pytest.raises(InputError, match="source.records: unknown element"):
        convert(CATALOG.encode("latin-1"), "data", records="boko")
    with pytest.raises(InputError, match="line 5: column 'price' has '1.5'"):
        convert(CATALOG.encode("latin-1"), "data", types={"price": "int"})


def test_a_folder_with_a_record_to_a_file(convert, tmp_path):
    for name, text in {"xml": "<r><a>{0}</a><b>x</b></r>", "json": '{{"a": {0}, "b": "x"}}'}.items():
        (folder := tmp_path / name).mkdir()
        for n in (1, 2):
            (folder / f"{n}.{name}").write_text(text.format(n))
        assert convert(folder).to_pydict() == {"a": [1, 2], "b": ["x", "x"]}
