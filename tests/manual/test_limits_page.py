"""docs/reference/limits.md states the figures that the code holds."""

import re
from pathlib import Path

from shardline.databases.reading import partitioning
from shardline.models.base import FAMILIES
from shardline.ops import one_hot, target
from shardline.orchestration import transport
from shardline.scoring import explaining
from shardline.serving.rows import joins as served_joins
from shardline.spec import limits as settings
from shardline.tables import limits
from shardline.tasks import multilabel, survey

PAGE = Path(__file__).parents[2] / "docs/reference/limits.md"
UNITS = {"": 1, "MiB": 2**20, "GiB": 2**30}
# For each row of the table in turn, words of its first cell and the figures in its second.
ROWS = [
    ("file's size", settings.SIZE),
    ("keys and values", settings.VALUES),
    ("pipeline's nesting", settings.NESTING),
    ("container", transport.MOST_PIPELINE_BYTES),
    ("length of a `derive`", limits.SQL_LENGTH),
    ("nesting of such an expression", limits.SQL_NESTING),
    ("copies", limits.SQL_COPIES),
    ("columns", limits.COLUMNS),
    ("nesting in data", limits.NESTING),
    ("delimited text", limits.TEXT_ROW),
    ("TFRecord", limits.RECORD),
    ("a file unpacks", limits.ALWAYS_ALLOWED, limits.EXPANSION),
    ("on course", limits.UNPACKED_SAMPLE),
    ("the rows of", limits.BYTES_PER_ROW),
    ("a workbook unpacks", limits.WORKBOOK_XML, limits.WORKBOOK_EXPANSION),
    ("load a sheet", limits.SHEET_MEMORY, limits.WORKBOOK_EXPANSION),
    ("rectangle", limits.SHEET_CELLS),
    ("1970", limits.YEARS),
    ("ranges", partitioning.MOST_RANGES),
    ("classes", survey.MOST_CLASSES),
    ("gbdt", FAMILIES["gbdt"].most_classes),
    ("ensemble", FAMILIES["ensemble"].most_classes),
    ("estimator", FAMILIES["estimator"].most_classes),
    ("multilabel", multilabel.MOST_CLASSES),
    ("target", target.MOST_CLASSES),
    ("one_hot", one_hot.WIDEST),
    ("explain", explaining.MOST_WORK),
    ("serve", served_joins.MOST_TABLE_BYTES),
]


def test_the_table_has_the_codes_figures():
    table = PAGE.read_text().partition("\n## ")[0]
    rows = re.findall(r"^\| (.+?) \| (.+?) \|", table, re.MULTILINE)[2:]
    for (subject, limit), (words, *figures) in zip(rows, ROWS, strict=True):
        stated = re.findall(r"(\d[\d,]*) ?([MG]iB)?", limit)
        assert words in subject
        assert [int(number.replace(",", "")) * UNITS[unit] for number, unit in stated] == figures, subject


def test_no_limit_on_sources_or_settings_is_left_out():
    checked = Path(__file__).read_text()
    for prefix, module in (("limits", limits), ("settings", settings)):
        assert [name for name in vars(module) if name.isupper() and f"{prefix}.{name}" not in checked] == []
