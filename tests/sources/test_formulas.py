"""Text that a spreadsheet would run is noted, and kept text on request."""

import csv

import pyarrow as pa
import pyarrow.parquet as pq
from support import cli

import shardline

FORMULAS = ["=SUM(A1)", "+cmd|' /C calc'!A0", "-2+3", "@name", "\t=1", "\uff1d1+1"]
HARMLESS = ["-5", "+1.5e3", "-", "a=b", "'=1"]


def written(path):
    with open(path, newline="") as file:
        return [row[0] for row in csv.reader(file)]


def test_formulas_are_kept_as_they_are_with_a_notice(tmp_path):
    pq.write_table(pa.table({"text": FORMULAS + HARMLESS}), tmp_path / "in.parquet")
    (notice,) = shardline.convert(tmp_path / "in.parquet", tmp_path / "out.csv").notices
    assert notice.startswith("'text': a spreadsheet would run")
    assert "--escape-formulas" in notice
    assert written(tmp_path / "out.csv") == ["text", *FORMULAS, *HARMLESS]


def test_escaping_covers_the_header_and_spares_numbers(tmp_path):
    pq.write_table(pa.table({"=name": FORMULAS + HARMLESS}), tmp_path / "in.parquet")
    cli.shardline("convert", tmp_path / "in.parquet", tmp_path / "out.csv", "--escape-formulas")
    assert written(tmp_path / "out.csv") == ["'=name", *(f"'{text}" for text in FORMULAS), *HARMLESS]


def test_harmless_text_and_other_formats_get_no_notice(tmp_path):
    pq.write_table(pa.table({"text": HARMLESS, "n": [-1] * 5}), tmp_path / "harmless.parquet")
    pq.write_table(pa.table({"text": FORMULAS}), tmp_path / "formulas.parquet")
    assert shardline.convert(tmp_path / "harmless.parquet", tmp_path / "out.csv").notices == []
    assert shardline.convert(tmp_path / "formulas.parquet", tmp_path / "out.jsonl", escape_formulas=True).notices == []
