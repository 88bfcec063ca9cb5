"""A row is data unless the evidence is strong. One that is skipped is shown, counted, and kept by a named setting."""

import gzip
import json
from pathlib import Path

import pytest
from support.formats import workbook

import shardline

HEADER = ["company", "revenue", "staff"]
BODY = [["Acme", 120, 30], ["Bolt", 90.5, 12], ["Core", 45, 8]]
NOTHING_SKIPPED = {"filtered": 0, "rejected": 0}


def as_csv(rows):
    return "".join(",".join("" if cell is None else str(cell) for cell in row) + "\n" for row in rows)


@pytest.fixture(params=["csv", "xlsx"])
def read(request, convert, tmp_path):
    """Save rows as text or as a sheet. Returns the first column, the rows skipped, and the notices as one text."""

    def run(rows, **settings):
        source = as_csv(rows) if request.param == "csv" else workbook({"data": rows}, tmp_path / "t.xlsx")
        table = convert(source, **settings)
        return table[0].to_pylist(), convert.result.dropped.get("skipped"), "\n".join(convert.result.notices)

    return run


def test_a_last_row_called_total_is_data_if_it_is_not_the_sum(read, convert):
    names, _, notices = read([HEADER, *BODY, ["Total", 280, 101]])
    assert names == ["Acme", "Bolt", "Core", "Total"]
    assert convert.result.dropped == NOTHING_SKIPPED
    assert "kept as it is not the sum of the rows above; `source.skip_footer: 1` skips it" in notices


def test_one_sum_by_chance_is_not_enough(read):
    assert read([HEADER, *BODY, ["Total", 280, 50]])[0][-1] == "Total"


def test_total_as_a_category_is_data(read):
    assert read([HEADER, ["Total", 1, 2], ["Acme", 3, 4], ["Total", 4, 6]]) == (["Total", "Acme", "Total"], None, "")


@pytest.mark.parametrize("total", [["Total", 255.5, 50], ["Grand total:", 256, None], ["TOTAL", 255.5, 16.7]])
def test_a_row_of_sums_is_skipped_shown_and_counted(read, total):
    names, skipped, notices = read([HEADER, *BODY, total])
    assert (names, skipped) == (["Acme", "Bolt", "Core"], 1)
    assert f"skipped: '{total[0]}," in notices
    assert "`source.skip_footer: 0` keeps it" in notices
    assert read([HEADER, *BODY, total], skip_footer=0)[:2] == ([*names, total[0]], None)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_sums_are_those_of_the_whole_file(convert, pack):
    rows = "name;amount\n" + "a name;1.000,5\n" * 100_000
    assert len(convert(pack(f"{rows}Total;100.050.000\n".encode()), partition_size="400KB")) == 100_000
    assert len(convert(pack(f"{rows}Total;25.012.500\n".encode()), partition_size="400KB")) == 100_001


def test_titles_are_shown_and_counted(read):
    names, skipped, notices = read([["Sales"], [], ["All regions"], HEADER, *BODY])
    assert (len(names), skipped) == (3, 2)
    assert "above its table, skipped: 'Sales', 'All regions'; `source.skip_lines: 0`" in notices
    assert read([["Sales"], HEADER, *BODY], skip_lines=1) == (names, 1, "")


@pytest.mark.parametrize(
    "units", [[None, "(EUR)", "(people)"], ["text", "EUR", "count"], [None, "net", "heads"], HEADER]
)
def test_units_are_shown_counted_and_kept_on_request(read, units):
    names, skipped, notices = read([HEADER, units, *BODY])
    assert (len(names), skipped) == (3, 1)
    assert f"{units[1]}, {units[2]}'; `source.units_row: false` keeps it" in notices
    assert read([HEADER, units, *BODY], units_row=False)[:2] == ([units[0], *names], None)


@pytest.mark.parametrize("first", [["Apex", "unknown", "unknown"], ["Apex", "secret", "few"], [None, "tbd", "tbd"]])
def test_a_first_row_with_words_for_numbers_is_data(read, first):
    names, skipped, notices = read([HEADER, first, *BODY])
    assert (names[0], skipped) == (first[0], None)
    assert "`source.units_row: true`" in notices
    assert read([HEADER, first, *BODY], units_row=True)[:2] == (names[1:], 1)


@pytest.mark.parametrize(
    "top",
    [
        [["Apex", None, None]],
        [["Apex", "NA", "NA"]],
        [["Apex", "unknown", 5]],
        [["Apex", None, None], ["Axe", "NA", "NA"]],
    ],
)
def test_sparse_first_rows_of_a_file_with_no_header_are_data(read, top):
    names, skipped, _ = read([*top, *BODY])
    assert (names, skipped) == ([row[0] for row in (*top, *BODY)], None)


def test_a_doubtful_row_of_units_that_stops_a_long_table_names_its_setting(read):
    with pytest.raises(shardline.InputError, match="2: column 'revenue' has 'net'.*`source.units_row: true`"):
        read([HEADER, ["legal name", "net", "heads"], *BODY * 10])


@pytest.mark.parametrize("first", [["(5)", "(3)"], ["inf", "-inf"], ["<5", ">3"], ["high", "low"]])
def test_a_first_row_of_values_in_other_spellings_is_data(read, first):
    values, skipped, _ = read([["x", "y"], first, [1, 2], [3, 4]])
    assert (len(values), skipped) == (3, None)


def test_a_header_may_have_words_that_could_stand_for_missing_values(read):
    assert read([["company", "pending", "unknown"], *BODY])[0] == ["Acme", "Bolt", "Core"]


def test_a_header_that_may_be_data_is_shown(read):
    assert "has 'Apex, secret, 5' as its header; if that is data" in read([["Apex", "secret", 5], *BODY])[2]


def test_comments_above_a_header_are_skipped_however_wide(read):
    assert read([["# by Ann", "Bo", "Cy"], HEADER, *BODY])[:2] == (["Acme", "Bolt", "Core"], 1)


def test_empty_rows_are_counted_and_kept_on_request(read):
    rows = [HEADER, BODY[0], [None] * 3, *BODY[1:]]
    names, skipped, notices = read(rows)
    assert (len(names), skipped) == (3, 1)
    assert "`source.keep_empty_rows: true`" in notices
    assert read(rows, keep_empty_rows=True) == (["Acme", None, "Bolt", "Core"], None, "")


def test_a_blank_line_of_a_single_column_is_an_empty_row(convert):
    assert convert("x\n1\n\n3\n")["x"].to_pylist() == [1, 3]
    assert convert.result.dropped["skipped"] == 1
    assert convert("x\n1\n\n3\n", keep_empty_rows=True)["x"].to_pylist() == [1, None, 3]


def test_a_last_row_of_a_sheet_with_a_word_for_a_number_is_data(convert, tmp_path):
    rows = [[*row, "x"] for row in (HEADER, *BODY)]
    table = convert(workbook({"data": [*rows, ["Dawn"], ["Echo", "unknown"]]}, tmp_path / "t.xlsx"))
    assert table["company"].to_pylist()[-2:] == ["Dawn", "Echo"]


def test_ingest_counts_every_row_that_it_read(tmp_path):
    rows = [[f"firm {n}", n, n % 2] for n in range(60)]
    (tmp_path / "t.csv").write_text(as_csv([["Sales"], HEADER, *rows, ["Total", 1770, 30]]))
    (tmp_path / "p.yaml").write_text("name: firms\nsource: {uri: t.csv}\nlabel: staff\n")
    ingest = shardline.run(tmp_path / "p.yaml", until="ingest").steps["ingest"]
    manifest = json.loads(Path(ingest.uri, "manifest.json").read_text())
    assert manifest["dropped"] == NOTHING_SKIPPED | {"skipped": 2}
    assert (manifest["details"]["read"], sum(manifest["rows"].values())) == (62, 60)
