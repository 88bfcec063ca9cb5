import datetime as dt
import zipfile

import openpyxl
import pytest
from openpyxl.utils.datetime import CALENDAR_MAC_1904
from support.formats import workbook

from shardline import InputError

HEADER = ["name", "zip", "age", "member", "born", "score"]
BODY = [
    ["Ann", "01234", 30, True, dt.date(1996, 2, 29), 1.234],
    ["Bo", "99501", None, False, dt.date(1947, 1, 8), 2.5],
    ["Cy", "10001", 41, None, dt.date(1985, 7, 1), 3.0],
]
TABLE = [HEADER, *BODY]
ROWS = [dict(zip(HEADER, row, strict=True)) for row in BODY]
SAVED_AS = {
    "clean": TABLE,
    "offset": [[], *([None, None, *row] for row in TABLE)],
    "title beside the table": [["Members"], [], *([None, *row] for row in TABLE)],
    "notes around": [["Members"], ["as", "of", "last", None, "week", "only"], *TABLE, ["Some"], [None, None, "notes"]],
    "source line": [*TABLE, ["Source: the register"]],
    "note after a gap": [*TABLE, [], ["checked by hand"]],
    "total": [*TABLE, ["Total", None, 71, None, None, 6.734]],
    "units": [HEADER, [None, None, "years"], *BODY],
    "column groups": [["Person", None, "Facts"], *TABLE],
    "blank row": [HEADER, BODY[0], [], *BODY[1:]],
    "typed as text": [HEADER, [" Ann ", "01234", "30", "TRUE", "29/02/1996", "1.234"], *BODY[1:]],
    "errors": [HEADER, BODY[0], ["Bo", "99501", "#DIV/0!", *BODY[1][3:]], BODY[2]],
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_sheet_as_people_save_it(convert, tmp_path, form):
    assert convert(workbook({"data": SAVED_AS[form]}, tmp_path / "t.xlsx")).to_pylist() == ROWS
    assert bool(convert.result.notices) == (form != "clean")


def test_1904_dates_and_a_wrong_declared_size(convert, tmp_path):
    path = workbook({"data": TABLE}, tmp_path / "t.xlsx", epoch=CALENDAR_MAC_1904)
    with zipfile.ZipFile(path) as right, zipfile.ZipFile(tmp_path / "wrong", "w") as wrong:
        assert b'date1904="1"' in right.read("xl/workbook.xml")
        assert b'ref="A1:F4"' in right.read("xl/worksheets/sheet1.xml")
        for name in right.namelist():
            wrong.writestr(name, right.read(name).replace(b'ref="A1:F4"', b'ref="A1:B2"'))
    assert convert(tmp_path / "wrong").to_pylist() == ROWS


def test_the_sheet_is_the_first_with_a_table_or_the_named_one(convert, tmp_path):
    path = workbook({"Read me": [["Exported"], ["today"]], "members": TABLE, "2026": [["n"], [1]]}, tmp_path / "t.xlsx")
    assert convert(path).to_pylist() == ROWS
    assert "its sheet 'members'; `source.sheet` can name 'Read me', '2026'" in convert.result.notices[0]
    assert convert(path, sheet=2026).to_pydict() == {"n": [1]}
    with pytest.raises(InputError, match="did you mean 'members'"):
        convert(path, sheet="member")
    with pytest.raises(InputError, match="source.sheet: does not apply to csv files"):
        convert("a\n1\n", sheet="members")


def test_a_last_row_with_only_a_name_is_data(convert, tmp_path):
    assert convert(workbook({"data": [*TABLE, ["Di"]]}, tmp_path / "t.xlsx"))["name"][-1].as_py() == "Di"
    path = workbook({"data": [*TABLE, [], ["Di"]]}, tmp_path / "t.xlsx")
    assert [len(convert(path, skip_footer=rows)) for rows in (None, 0, 2)] == [3, 4, 2]


def test_numbers_keep_their_point_beside_text_with_a_comma(convert, tmp_path):
    path = workbook({"data": [["real", "typed"], [1.234, "1,5"], [2.345, "2,25"]]}, tmp_path / "t.xlsx")
    assert convert(path).to_pydict() == {"real": [1.234, 2.345], "typed": [1.5, 2.25]}


def test_merged_cells_and_formulas_with_no_result(convert, tmp_path):
    book = openpyxl.load_workbook(
        workbook({"data": [["team", "n"], ["a", 1], [None, 2], ["b", "=1+2"]]}, tmp_path / "t.xlsx")
    )
    book.active.merge_cells("A2:A3")
    book.save(tmp_path / "t.xlsx")
    assert convert(tmp_path / "t.xlsx", skip_footer=0).to_pydict() == {"team": ["a", "a", "b"], "n": [1, 2, None]}
    assert "formulas that were never calculated" in convert.result.notices[0]


def test_a_bad_cell_is_named_by_its_row_in_the_sheet(convert, tmp_path):
    path = workbook({"data": [["Title"], [], ["a", "n"], *([["x", 1]] * 30), ["y", "many"]]}, tmp_path / "t.xlsx")
    with pytest.raises(InputError, match="t.xlsx, row 34: column 'n' has 'many'"):
        convert(path)
