"""Bytes become the right text or an error with a line, and a guess other than UTF-8 is always told."""

import json

import pytest

from shardline import InputError
from shardline.detection import encoding
from shardline.source_files.listing import list_files

FILLER = ["plain words " * 20 + "end"] * 1500
CITIES = {
    "cp1251": ["Москва", "Санкт-Петербург", "Новосибирск"],
    "shift_jis": ["東京都", "大阪府", "さいたま市", "札幌市"],
    "cp1253": ["Αθήνα", "Θεσσαλονίκη", "Πάτρα"],
    "euc_kr": ["서울특별시", "부산광역시", "인천광역시"],
}


def as_csv(values):
    return "n,city\n" + "".join(f"{n},{value}\n" for n, value in enumerate(values))


def as_json_lines(values):
    return "\n" + "".join(json.dumps({"city": value}, ensure_ascii=False) + "\n" for value in values)


def as_json(values):
    return "[\n" + ",\n".join(json.dumps({"city": value}, ensure_ascii=False) for value in values) + "\n]"


def as_xml(values):
    return "<rows>\n" + "".join(f"<row><city>{value}</city></row>\n" for value in values) + "</rows>"


# In each, the first value is on line 2.
each_format = pytest.mark.parametrize("write", [as_csv, as_json_lines, as_json, as_xml])


def guessed(tmp_path, data):
    (tmp_path / "data").write_bytes(data)
    (file,) = list_files(str(tmp_path / "data"))
    return encoding.detect_encoding(file, None).name


@pytest.mark.parametrize("word", ["é", "€", "£12", "20°C", "ÅÄÖ", "Zürich", "¿Qué?", "määrä", "“so”", "Škoda", "µg/m³"])
@pytest.mark.parametrize("name", ["utf-8", "cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_a_single_word_settles_the_encoding(tmp_path, word, name):
    assert guessed(tmp_path, as_csv([word]).encode(name)) == name


@pytest.mark.parametrize("word", ["😀", "▒▒▒", "Ã©", "→", "東京"])
def test_utf_8_is_never_taken_for_another_encoding_however_odd_its_text(tmp_path, word):
    assert guessed(tmp_path, as_csv([word]).encode()) == "utf-8"


def test_a_character_across_two_chunks_is_not_a_stray_byte(tmp_path):
    assert guessed(tmp_path, b"x" * (encoding._CHUNK - 1) + "é\n".encode()) == "utf-8"


@each_format
@pytest.mark.parametrize("name", ["cp1252", "utf-16"])
def test_a_guess_is_told_with_its_setting(convert, write, name):
    values = [*FILLER, "café"]
    assert convert(write(values).encode(name), "data", partition_size="200KB")["city"].to_pylist() == values
    (notice,) = [notice for notice in convert.result.notices if "`source.encoding`" in notice]
    assert {"cp1252": "Windows-1252, with words like 'café'", "utf-16": "UTF-16"}[name] in notice


@each_format
@pytest.mark.parametrize(("values", "line"), [(["STRAY", *FILLER, "Zürich"], 2), (["Zürich", *FILLER, "STRAY"], 1503)])
def test_a_stray_byte_in_utf_8_is_an_error_with_its_line(convert, write, values, line):
    data = write(values).encode().replace(b"STRAY", b"caf\xe9")
    for size in ("100KB", "32MB"):
        with pytest.raises(InputError, match=f"line {line}: the .* is not valid UTF-8.*source.encoding"):
            convert(data, "data", partition_size=size)


def test_the_row_with_a_stray_byte_can_be_set_aside(convert):
    data = as_csv(["STRAY", *FILLER, "Zürich"]).encode().replace(b"STRAY", b"caf\xe9")
    assert convert(data, max_bad_rows=1, partition_size="100KB")["city"].to_pylist() == [*FILLER, "Zürich"]


@each_format
@pytest.mark.parametrize("name", CITIES)
def test_another_script_is_asked_for_and_then_read(convert, write, name):
    data = write(CITIES[name]).encode(name)
    with pytest.raises(InputError, match="line 2: .*source.encoding"):
        convert(data, "data")
    assert convert(data, "data", encoding=name)["city"].to_pylist() == CITIES[name]


def test_a_name_is_never_read_with_a_character_missing(convert):
    with pytest.raises(InputError, match="line 1: the header is not valid UTF-8"):
        convert("город,население,площадь\n1,2,3\n".encode("cp1251"))


@pytest.mark.parametrize(("name", "bad"), [("cp1252", b"\x81"), ("shift_jis", b"\xff")])
def test_a_byte_that_the_named_encoding_lacks_is_an_error_with_its_line(convert, name, bad):
    with pytest.raises(InputError, match=f"line 3: the row is not valid {name.upper()}"):
        convert(b"n,city\n1,a\n2," + bad + b"\n", encoding=name)


def test_utf_8_in_a_file_that_is_said_to_be_western_gets_a_note(convert):
    convert(as_csv(["Zürich"]), encoding="cp1252")
    assert "has 'Ã¼' when read as cp1252, which is 'ü' in UTF-8" in convert.result.notices[0]


def test_xml_is_read_in_the_encoding_that_it_declares(convert):
    declaration = '<?xml version="1.0" encoding="{}"?>'
    text = declaration + as_xml(CITIES["shift_jis"])
    assert convert(text.format("Shift_JIS").encode("shift_jis"), "data")["city"].to_pylist() == CITIES["shift_jis"]
    with pytest.raises(InputError, match="declares the unknown encoding 'klingon'"):
        convert(text.format("klingon"), "data")
