"""The report, in a real browser."""

import shutil

import pytest
from support.browser import page_opener
from support.nightly import HOSTILE, new_job, tonight
from support.shop import JOINS, Shop, tables

import shardline


@pytest.fixture(scope="module")
def opened():
    with page_opener() as open_report:
        yield open_report


def test_a_good_night(five_nights, opened):
    night = five_nights[1][4]
    page = opened(night.report)
    assert page.title() == "churn: published version 3"
    assert f"{night.metrics['auc']:.4f}" in page.inner_text(".tiles")
    for chart in ("learning", "roc", "precision-recall", "calibration"):
        assert page.locator(f"#{chart} polyline").first.bounding_box()["width"] > 100
    assert page.locator("#precision-recall circle").count() == 1
    assert page.locator("#confusion td").count() == 4
    assert page.inner_text("#importance td >> nth=0") in ("age", "visits per week")
    assert "onnx" in page.inner_text("#parity")
    assert "drift" in page.inner_text("#profile")
    assert "moves on" in page.inner_text("#profile tr:has-text('customer_id')")
    assert page.locator("#steps tr").count() == 1 + len(night.steps)
    assert HOSTILE in page.inner_text("#profile")
    assert HOSTILE in page.inner_text("#slices")


def test_nights_on_which_a_gate_said_no(five_nights, opened):
    page = opened(five_nights[1][2].report)
    assert page.inner_text("h1") == "churn: validate said no"
    assert "'age' was int64 and is now string" in page.inner_text("pre")
    assert page.inner_text("#profile td.failed >> nth=0") == "age"
    page = opened(five_nights[1][3].report)
    assert page.inner_text("h1") == "churn: evaluate said no"
    assert page.locator("#roc").is_visible()


def test_joins_beside_the_published_ones(two_shop_nights, tmp_path, opened):
    shutil.copytree(two_shop_nights[0].folder / "models", tmp_path / "models")
    joins = JOINS | {"customer": {"source": "<img src=x>.csv", "key": "buyer"}}
    shop = Shop(tmp_path).write({"joins": joins}, **{"<img src=x>": tables()["customers"][::2]})
    with pytest.raises(shardline.GateError) as refused:
        shop.run(2)
    page = opened(refused.value.report)
    assert "195 rows 390 in" in page.inner_text("#join-customer")
    assert "<img src=x>.csv" in page.inner_text("#join-customer")
    _, _, rate, published_rate, _, _ = page.locator("#join-customer tr:has-text('test') td").all_inner_texts()
    assert float(rate.strip("%")) == pytest.approx(float(published_rate.strip("%")) / 2, abs=3)
    assert " min" in page.inner_text("#join-weather tr:has-text('last two days')")
    assert "filtered" in page.inner_text("#rows")


@pytest.mark.slow
def test_a_steps_warnings_are_among_the_checks(tmp_path, opened):
    job = new_job(tmp_path, split={"train": 0.8, "validation": 0.2, "test": 0})
    checks = opened(job.run(tonight(1, rows=600)).report).inner_text(".checks")
    assert "warning\nevaluate\nthe test split is empty" in checks


@pytest.mark.parametrize(("label", "chart"), [("spend", "residuals"), ("tier", "confusion")])
@pytest.mark.slow
def test_other_tasks_with_rejected_rows_and_a_hostile_column(tmp_path, opened, label, chart):
    unused = sorted({"churned", "spend", "tier"} - {label})
    job = new_job(tmp_path, label=label, features={"exclude": unused})
    job.run(tonight(1).rename_columns({"age": "<img src=x>"}), until="ingest")
    with open(tmp_path / "customers.csv", "a") as file:
        file.write("<script>too,short</script>\n")
    page = opened(job.run(source__max_bad_rows=1).report)
    assert page.locator(f"#{chart}").is_visible()
    assert "<img src=x>" in page.inner_text("#importance")
    assert "<script>too,short</script>" in page.inner_text("#rejected")
    assert "line\xa03002" in page.inner_text("#rejected")
