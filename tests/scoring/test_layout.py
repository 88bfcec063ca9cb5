"""A batch is read as it is written. The training file's spelling counts only where the batch does not show its own."""

import datetime as dt

import numpy as np
import pyarrow as pa
import pytest
from support import formats

import shardline

CITIES = ["Москва", "Казань"]
TRAINING = [f"{n % 28 + 1}/01/2026;{n},5;{CITIES[n % 2]};{n % 2},5" for n in range(200)]
FOOTER = ["Made on Monday", "Page 1"]
SPELLING = {
    "encoding": "cp1251",
    "delimiter": ";",
    "skip_lines": 1,
    "skip_footer": 2,
    "decimal": ",",
    "day_first": True,
}
KEPT = ["day", "amount", "city"]


@pytest.fixture(scope="module")
def model(train, tmp_path_factory):
    path = tmp_path_factory.mktemp("layout") / "rows.csv"
    path.write_text("\n".join(["Extract", "day;amount;city;y", *TRAINING, *FOOTER]), "cp1251")
    return train(path, SPELLING).model


@pytest.fixture
def read(model, predict, tmp_path):
    def reading(lines, encoding="utf-8", **options):
        (tmp_path / "batch.csv").write_text("\n".join(lines) + "\n", encoding)
        scored, done = predict(model, tmp_path / "batch.csv", keep=KEPT, **options)
        return list(zip(*(scored[name] for name in KEPT), strict=True)), " ".join(done.notices)

    return reading


def test_a_batch_that_is_spelled_otherwise_is_read_as_it_is(read):
    rows, notices = read(["day,amount,city", "01/13/2026,1.234,Казань", "01/02/2026,2.500,Москва"])
    assert rows == [(dt.date(2026, 1, 13), 1.234, "Казань"), (dt.date(2026, 1, 2), 2.5, "Москва")]
    assert "as in training" not in notices
    assert "dates were read month first, as some in the source show, unlike in training" in notices
    assert read(["day;amount;city", "2026-01-13;1.5;Казань"])[0] == [(dt.date(2026, 1, 13), 1.5, "Казань")]


@pytest.mark.parametrize(("amount", "meant"), [("1.234", 1234), ("1,234", 1.234)])
def test_what_a_short_batch_does_not_show_is_as_in_training(read, amount, meant):
    rows, notices = read(["day;amount;city", f"01/02/2026;{amount};Казань"], "cp1251")
    assert rows == [(dt.date(2026, 2, 1), meant, "Казань")]
    for setting in ("day_first: true", 'decimal: ","', 'encoding: "cp1251"'):
        assert setting in notices


def test_a_batch_like_the_training_file_is_read_like_it(read):
    rows, _ = read(["Extract", "day;amount;city", "13/01/2026;1,5;Казань", *FOOTER], "cp1251")
    assert rows == [(dt.date(2026, 1, 13), 1.5, "Казань")]


def test_json_in_the_training_file_s_code_page_is_read_in_it(model, predict, tmp_path):
    (tmp_path / "batch.jsonl").write_text('{"day": "2026-01-13", "amount": 1.5, "city": "Казань"}\n', "cp1251")
    assert predict(model, tmp_path / "batch.jsonl", keep=["city"])[0]["city"] == ["Казань"]


def test_the_caller_s_setting_comes_first(read):
    rows, _ = read(["day,amount,city", "01/02/2026,1,Казань"], set={"day_first": False})
    assert rows[0][0] == dt.date(2026, 1, 2)


def test_a_bad_row_is_reported_as_the_batch_has_it(read):
    with pytest.raises(shardline.InputError, match="line 3: column 'amount' has 'much', which is not a number"):
        read(["day,amount,city", "2026-01-13,1.5,Казань", "2026-01-13,much,Казань"])


def test_the_training_sheet_is_read_if_the_batch_has_one_of_that_name(train, predict, tmp_path):
    table = [["x", "y"], *([n % 5, n % 5 + 0.5] for n in range(200))]
    model = train(formats.workbook({"today": table}, tmp_path / "rows.xlsx"), {"sheet": "today"}).model
    formats.workbook({"old": table, "today": table[:4]}, tmp_path / "both.xlsx")
    formats.workbook({"other": table[:6]}, tmp_path / "other.xlsx")
    formats.tsv(pa.table({"x": [1, 2]}), tmp_path / "plain.tsv")
    assert [predict(model, tmp_path / name)[1].rows for name in ("both.xlsx", "other.xlsx", "plain.tsv")] == [3, 5, 2]
    assert (
        "the sheet 'other' was scored, as there is no 'today'" in predict(model, tmp_path / "other.xlsx")[1].warnings[0]
    )

    (tmp_path / "many").mkdir()
    for blank, filled in (("1", "2"), ("2", "1")):
        formats.workbook({"today": []}, tmp_path / f"many/{blank}.xlsx")
        formats.workbook({"today": table}, tmp_path / f"many/{filled}.xlsx")
        with pytest.raises(shardline.InputError, match=f"{blank}.xlsx is empty"):
            predict(model, tmp_path / "many")


def test_a_setting_that_keeps_rows_holds_for_a_batch(train, predict, tmp_path):
    formats.csv(pa.table({"name": ["Total", "Acme"] * 100, "x": range(200), "y": [1.5, 2.5] * 100}), tmp_path / "rows")
    model = train(tmp_path / "rows", {"skip_footer": 0}).model
    batch = pa.table({"name": ["Acme", "Bolt", "Cork", "Total"], "x": [10, 20, 30, 60]})
    for save in (formats.csv, formats.parquet):
        save(batch, tmp_path / "batch")
        assert predict(model, tmp_path / "batch")[1].rows == 4


@pytest.mark.slow
def test_a_batch_may_lack_the_label_among_named_arrays_or_columns(train, predict, tmp_path):
    x = np.arange(200) % 5
    np.savez(tmp_path / "rows.npz", x=x, y=x + 0.5, spare=[1])
    np.savez(tmp_path / "batch.npz", x=[1, 2], spare=[1])
    model = train(tmp_path / "rows.npz", {"variables": ["x", "y"], "select": ["x", "y"]}).model
    assert predict(model, tmp_path / "batch.npz")[0]["value"] == pytest.approx([1.5, 2.5], abs=0.01)

    (tmp_path / "rows.csv").write_text("".join(f"{one + 0.5},{one},{row}\n" for row, one in enumerate(x)))
    model = train(tmp_path / "rows.csv", {"columns": ["y", "x", "n"]}, features={"exclude": ["n"]}).model
    for text in ("9.5,3,7\n", "3,7\n", "n,x\n7,3\n"):
        (tmp_path / "batch.csv").write_text(text)
        assert predict(model, tmp_path / "batch.csv")[0]["value"] == pytest.approx([3.5], abs=0.01)
