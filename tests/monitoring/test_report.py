import numpy as np
import pyarrow as pa
import pytest
from support.browser import page_opener
from support.data import FAST

import shardline

AWKWARD = [
    "<script>alert(1)</script>",
    "a_very_long_name_" * 8,
    "größe \"in\" 'cm' & more",
    "\u202eright to left",
    "温度",
]


def wide_table(rows, seed):
    random = np.random.default_rng(seed)
    names = [*AWKWARD, *(f"sensor_{number}" for number in range(94))]
    columns = {name: random.normal(50, 10, rows) for name in names}
    columns["kind"] = random.choice(["<img src=x>", "x" * 300, " ", "plain"], rows)
    columns["y"] = np.where(columns[AWKWARD[0]] + random.normal(0, 5, rows) > 50, "<b>yes</b>", "no")
    return columns


@pytest.mark.slow
def test_a_hundred_columns_with_awkward_names_fit_a_wide_and_a_narrow_window(tmp_path):
    pipeline = {
        "name": "wide",
        "source": pa.table(wide_table(2000, 0)),
        "label": "y",
        "publish": str(tmp_path / "models"),
    }
    run = shardline.run(pipeline | FAST, root=tmp_path / "root", set={"evaluate.importance": False})
    columns = wide_table(500, 1)
    for name in AWKWARD:
        columns[name] += 10
    columns["kind"][:100] = "<iframe>"
    findings = shardline.monitor(run, pa.table(columns), report=tmp_path / "report.html")
    assert set(findings.drifted_columns) == {*AWKWARD, "kind"}

    with page_opener() as open_report:
        for width in (1280, 380):
            page = open_report(tmp_path / "report.html", width)
            assert page.locator("h1").inner_text() == "wide version 1: drifted"
            assert page.locator("#inputs tr").count() == 101
            failed = page.locator("#inputs td.name.failed").all_inner_texts()
            assert len(failed) == 6
            assert AWKWARD[0] in map(str.strip, failed)
            assert page.locator("#metrics").is_visible()
