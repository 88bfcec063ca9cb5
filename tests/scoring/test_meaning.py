"""Each value of a batch means what it meant in training, and what the model cannot use is counted."""

import csv
import datetime as dt
import json
import shutil
import unicodedata
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import formats

import shardline
from shardline.scoring import name_matching
from shardline.scoring.categories import Categories

MORNING = dt.datetime(2026, 3, 1, 8)
EVENING = dt.datetime(2026, 3, 1, 20)


def training_rows():
    """The label is a sum in which each column has a digit of its own."""
    random = np.random.default_rng(0)
    region = random.choice(["EMEA", "NA", None], 1500)
    answer = random.choice(["True", "False", "Unknown"], 1500)
    late = random.random(1500) < 0.5
    hot = random.random(1500) < 0.5
    y = 1000 * (region == "NA") + 100 * (answer == "True") + 10 * late + hot + 0.25
    return pa.table(
        {
            "region": region,
            "answer": answer,
            "at": [EVENING if one else MORNING for one in late],
            "tags": [["old", "hot"] if one else ["old"] for one in hot],
            "note": [f"row {row}" for row in range(1500)],
            "y": y,
        }
    )


@pytest.fixture(scope="module")
def run(train, tmp_path_factory):
    path = tmp_path_factory.mktemp("meaning") / "rows.parquet"
    pq.write_table(training_rows(), path)
    return train(path, features={"exclude": ["note"]})


@pytest.fixture
def score(run, predict, tmp_path):
    """Scores a batch that has these columns, and in the others values that add nothing."""

    def scoring(save=formats.parquet, model=run.model, options={}, **columns):
        rows = len(next(iter(columns.values())))
        neutral = {"region": "EMEA", "answer": "False", "at": MORNING.isoformat(), "tags": '["old"]'}
        save(pa.table({name: [value] * rows for name, value in neutral.items()} | columns), tmp_path / "batch")
        scored, done = predict(model, tmp_path / "batch", **options)
        return [round(value - 0.25) for value in scored.pop("value")], done, scored

    return scoring


@pytest.mark.parametrize("save", [formats.csv, formats.jsonl, formats.xml, formats.xlsx, formats.parquet])
def test_a_word_is_a_value_in_every_format_if_it_was_one_in_training(score, save):
    values, done, kept = score(save, options={"keep": ["region"]}, region=["NA", "N/A", "EMEA"])
    assert values == [1000, 0, 0]
    assert kept == {"region": ["NA", None, "EMEA"]}
    assert done.warnings == []


def test_a_word_that_was_missing_in_a_text_file_is_missing_in_json(train, predict, tmp_path):
    rows = pa.table({"plan": ["free", "pro", "N/A"] * 100, "y": [1.5, 2.5, 30.5] * 100})
    formats.csv(rows, tmp_path / "rows.csv")
    formats.jsonl(pa.table({"plan": ["N/A", None, "", "pro"]}), tmp_path / "batch.jsonl")
    scored, _ = predict(train(tmp_path / "rows.csv").model, tmp_path / "batch.jsonl")
    assert scored["value"] == pytest.approx([30.5, 30.5, 30.5, 2.5], abs=0.01)


@pytest.mark.slow
def test_a_label_that_a_text_file_takes_for_missing_is_counted_and_can_be_kept(train, tmp_path):
    rows = pa.table({"x": [1, 2, 3] * 100, "n": range(300), "y": ["north", "NA", "south"] * 100})
    formats.csv(rows, tmp_path / "rows.csv")
    (notice,) = train(tmp_path / "rows.csv").steps["transform"].manifest.notices
    assert notice.startswith("left out 100 rows whose label is blank or a word like NA")
    assert "`source.literal: [y]`" in notice
    manifest = train(tmp_path / "rows.csv", {"literal": ["y"]}).steps["transform"].manifest
    assert (manifest.details["label"]["classes"], manifest.notices) == (["NA", "north", "south"], [])


def test_a_respelled_category_is_matched_and_counted(score):
    values, done, _ = score(answer=[True, False, True])
    assert values == [100, 0, 100]
    assert any("3 of 3 values (100.0%) were matched" in notice and "'True'" in notice for notice in done.notices)
    _, done, _ = score(options={"set": {"literal": ["answer"]}}, answer=[True, False, True])
    assert "3 of 3 values (100.0%) are unknown" in done.warnings[0]


@pytest.mark.parametrize(
    ("known", "given", "meant"),
    [
        (["1.0", "x"], "1", "1.0"),
        (["1", "x"], "1.0", "1"),
        (["007", "x"], "7", "007"),
        (["2.50"], "2.5", "2.50"),
        (["Zürich"], unicodedata.normalize("NFD", "Zürich"), "Zürich"),
        (["AB  "], "AB", "AB  "),
        (["2026-03-01T08:00:00"], "2026-03-01 08:00:00.000000", "2026-03-01T08:00:00"),
        (["2026-03-01"], "2026-03-01 00:00:00.000", "2026-03-01"),
        (["07", "007"], "7", "7"),
        (["07", "7"], "7.0", "7"),
        (["1.1"], "1.10", "1.10"),
        (["7"], "007", "007"),
        (["us"], "US", "US"),
        (["a", " "], "", ""),
    ],
)
def test_only_what_a_format_changes_is_matched(known, given, meant):
    assert Categories(pa.array(known)).respelled(pa.array([given])).to_pylist() == [meant]


def test_unknown_categories_and_new_missing_values_are_warnings_by_column(score):
    _, done, _ = score(answer=["yes", "yes", "no", "True", None], at=[None, None, *[MORNING] * 3], region=[None] * 5)
    assert done.warnings == [
        "column 'answer': 3 of 5 values (60.0%) are unknown to the model, like 'yes', 'no'; in training none were",
        "column 'answer': 1 of 5 values (20.0%) are missing; in training none were",
        "column 'at': 2 of 5 values (40.0%) are missing; in training none were",
    ]
    assert score(region=["EMEA", "NA", None] * 100)[1].warnings == []
    assert "300 of 300 values (100.0%) are missing; in training 3" in score(region=[None] * 300)[1].warnings[0]


@pytest.mark.parametrize("save", [formats.csv, formats.jsonl, formats.parquet])
@pytest.mark.parametrize("per_second", [1, 10**3, 10**6, 10**9])
def test_a_count_since_1970_is_that_time(score, save, per_second):
    counts = [int(time.replace(tzinfo=dt.UTC).timestamp()) * per_second for time in (MORNING, EVENING)]
    values, done, kept = score(save, options={"keep": ["at"]}, at=counts)
    assert (values, kept) == ([0, 10], {"at": [MORNING, EVENING]})
    assert any(f"since 1970, like {counts[0]} for 2026-03-01 08:00" in notice for notice in done.notices)


def test_a_column_whose_sizes_show_two_units_is_refused(score):
    february_1970 = 50 * 86_400_000
    with pytest.raises(shardline.InputError, match="'at' has numbers of the size of milliseconds and of seconds"):
        score(at=[1_772_352_000_000, february_1970])


def test_a_declared_time_is_microseconds_or_asks_for_its_unit(tmp_path):
    born = [dt.datetime(1965, 5, 1), dt.datetime(1975, 5, 1), dt.datetime(9999, 12, 31)]
    formats.parquet(pa.table({"us": pa.array(born).cast(pa.int64()), "ms": [1_772_352_000_000] * 3}), tmp_path / "in")
    shardline.convert(tmp_path / "in", tmp_path / "out.parquet", set={"source.types.us": "timestamp"})
    assert pq.read_table(tmp_path / "out.parquet")["us"].to_pylist() == born
    with pytest.raises(shardline.InputError, match="epoch_ms"):
        shardline.convert(tmp_path / "in", tmp_path / "out.parquet", set={"types.ms": "timestamp"})


@pytest.mark.parametrize("number", [20260301, 202603010800, 46082.33])
def test_a_number_whose_size_shows_no_unit_is_refused(score, tmp_path, number):
    with pytest.raises(shardline.InputError, match=r"row 1: column 'at' has .* in training it was a time.*epoch_ms"):
        score(at=[number])
    with pytest.raises(shardline.InputError, match=r"give its unit in `source\.derive`"):
        shardline.convert(tmp_path / "batch", tmp_path / "out.csv", set={"types.at": "timestamp"})


def test_derive_repairs_a_column_of_the_batch(score):
    repair = {"set": {"derive.at": """strptime("at"::text, '%Y%m%d%H%M')"""}}
    assert score(formats.csv, options=repair, at=[202603010800, 202603012000])[0] == [0, 10]


def test_lists_are_read_from_text(score):
    spelled = ['["old", "hot"]', "['old', 'hot']", '["\\u006fld"]', "old", "[]"]
    values, done, _ = score(formats.csv, tags=spelled)
    assert values[:4] == [1, 1, 0, 0]
    assert done.warnings == []
    with pytest.raises(shardline.InputError, match="line 2: column 'tags' has .* it was a list in which each item"):
        score(formats.csv, tags=['["old", "hot"'])


def test_a_column_of_another_kind_is_refused_by_name(score):
    with pytest.raises(shardline.InputError, match="column 'region' has .* and in training it was text"):
        score(region=[["NA"]])


@pytest.mark.parametrize("kind", [pa.float64(), pa.null(), pa.bool_(), pa.list_(pa.int8())])
def test_a_column_with_no_value_may_have_any_type(score, kind):
    nothing = pa.nulls(2, kind)
    values, done, _ = score(at=nothing, answer=nothing, tags=nothing, region=["NA", "NA"])
    assert [value // 1000 for value in values] == [1, 1]
    assert len(done.warnings) == 2


@pytest.mark.parametrize("name", ["zero.parquet", "zero.csv", "zero.jsonl", "zero.json", "zero.orc"])
def test_an_empty_batch_gives_no_predictions_and_a_warning(run, predict, tmp_path, name):
    save = {"parquet": formats.parquet, "csv": formats.csv, "jsonl": formats.jsonl, "json": formats.json_array}
    empty = pa.schema((name, pa.string()) for name in ("region", "answer", "at", "tags")).empty_table()
    save.get(name.partition(".")[2], formats.orc)(empty, tmp_path / name)
    scored, done = predict(run.model, tmp_path / name, keep=["region"])
    assert scored == {"region": [], "value": []}
    assert len(done.warnings) == 1


def test_a_fault_in_a_column_that_the_model_does_not_use_costs_no_row(score):
    assert len(score(formats.csv, spare=[*map(str, range(99)), "broken"], note=["01/02/2026"] * 100)[0]) == 100


def test_a_model_that_records_no_columns_takes_its_categories_from_its_transform(run, score, tmp_path):
    model = Path(shutil.copytree(run.model, tmp_path / "model"))
    described = json.loads((model / "model.json").read_text())
    del described["columns"], described["detected"]
    (model / "categories.parquet").unlink()
    (model / "model.json").write_text(json.dumps(described))
    assert score(formats.csv, model, region=["NA", "EMEA"], answer=[True, False])[0] == [1100, 0]

    described["lineage"]["transform"]["uri"] = str(tmp_path / "gone")
    (model / "model.json").write_text(json.dumps(described))
    values, done, _ = score(formats.jsonl, model, region=["NA", "EMEA"])
    assert values == [1000, 0]
    assert "unknown categories were not counted: the model lists none, and its transform is gone" in done.notices


@pytest.mark.parametrize("name", ["model.onnx", "categories.parquet"])
def test_a_file_of_the_model_that_is_cut_short_gives_one_line(run, score, tmp_path, name):
    model = Path(shutil.copytree(run.model, tmp_path / "model"))
    (model / name).write_bytes((model / name).read_bytes()[:200])
    with pytest.raises(shardline.InputError, match=f"{name}.*; restore it"):
        score(model=model, region=["NA"])


def test_derive_sees_a_batch_s_columns_as_it_saw_those_of_training(train, predict, tmp_path):
    columns = {"Paid Answer": ["True", "False", "Unknown"], "cents": [100, 250, 300], "rate": [1, 1, 2]}
    rows = pa.table({name: values * 100 for name, values in columns.items()} | {"y": [1.5, 2.5, 3.5] * 100})
    formats.csv(rows, tmp_path / "rows.csv")
    derive = {"paid": "\"Paid Answer\" = 'True'", "cents": "cents * rate", "unused": "1 / y"}
    model = train(
        tmp_path / "rows.csv", {"derive": derive}, features={"exclude": ["Paid Answer", "rate", "unused"]}
    ).model

    formats.jsonl(pa.table({"paid_answer": [True, False], "CENTS": [100.0, 125.0], "rate": [1, 2]}), tmp_path / "a")
    scored, done = predict(model, tmp_path / "a", keep=["paid", "CENTS"])
    assert (scored["paid"], scored["CENTS"]) == ([True, False], [100, 250])
    assert "took 'paid_answer', 'CENTS' for the model's 'Paid Answer', 'cents'" in done.notices

    _, done = predict(model, tmp_path / "a", set={"derive.cents": "250"})
    assert "`derive.cents` took the place of the model's own expression, which is cents * rate" in done.warnings

    formats.jsonl(pa.table({"paid": [True], "cents": [100]}), tmp_path / "b")
    with pytest.raises(shardline.InputError, match="lacks a column that the model needs: unknown column 'rate'"):
        predict(model, tmp_path / "b")
    assert predict(model, tmp_path / "b", set={"derive.rate": "1"})[0]["value"] == pytest.approx([1.5], abs=0.01)


@pytest.mark.slow
def test_sql_meets_the_words_that_it_met_in_training(train, predict, tmp_path):
    columns = {"region": ["NA", "emea"], "plan": ["", "pro"], "y": [50.5, 1.5]}
    rows = pa.table({name: values * 100 for name, values in columns.items()} | {"n": range(200)})
    formats.parquet(rows, tmp_path / "rows")
    source = {"derive": {"region": "upper(region)"}, "where": "plan <> 'trial'"}
    model = Path(train(tmp_path / "rows", source, features={"exclude": ["n"]}).model)
    formats.csv(rows.slice(0, 2).drop_columns("plan").append_column("plan", [["pro"] * 2]), tmp_path / "batch.csv")
    assert predict(model, tmp_path / "batch.csv", keep=["region"])[0]["region"] == ["NA", "EMEA"]

    described = json.loads((model / "model.json").read_text())
    del described["columns"], described["detected"]
    (model / "model.json").write_text(json.dumps(described))
    assert predict(model, tmp_path / "rows")[1].rows == 200


@pytest.mark.slow
def test_a_length_of_time_is_read_from_a_clock_s_text(train, predict, tmp_path):
    waits = [dt.timedelta(minutes=90), dt.timedelta(hours=26)]
    formats.parquet(pa.table({"wait": waits * 100, "n": range(200), "y": [1.5, 2.5] * 100}), tmp_path / "rows")
    model = train(tmp_path / "rows", label={"column": "y", "task": "regression"}, features={"exclude": ["n"]}).model
    for cells, is_noted in ((["01:30:00", "1 days 02:00:00"], False), ([5400, 93600], True)):
        formats.csv(pa.table({"wait": cells}), tmp_path / "batch.csv")
        scored, done = predict(model, tmp_path / "batch.csv")
        assert scored["value"] == pytest.approx([1.5, 2.5], abs=0.01)
        assert any("were taken for seconds" in notice for notice in done.notices) == is_noted


def test_names_match_only_where_that_is_plain():
    trained = ["t", "T", "unit price", "a_b", "ab", "size"]
    batch = ["t", "UnitPrice", "A_B", "Size", "SIZE"]
    assert name_matching.match(trained, batch) == {"t": "t", "unit price": "UnitPrice"}


def test_csv_has_a_plain_column_for_each_class(train, tmp_path):
    formats.jsonl(pa.table({"x": [1, 2, 3] * 100, "y": ["EMEA", "NA", "APAC"] * 100}), tmp_path / "rows.jsonl")
    model = train(tmp_path / "rows.jsonl").model
    formats.csv(pa.table({"x": [2, 3], "y": ["NA", "APAC"], "probability_NA": [7, 8]}), tmp_path / "batch.csv")
    shardline.predict(model, tmp_path / "batch.csv", tmp_path / "out.csv", keep=["y", "probability_NA"])
    first, _ = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    plain = ["probability_APAC", "probability_EMEA", "probability_NA"]
    assert list(first) == ["y", "source_probability_NA", "label", "probabilities", *plain]
    assert [float(first[name]) for name in plain] == pytest.approx(json.loads(first["probabilities"]))
    assert (first["y"], first["label"]) == ("NA", "NA")

    (tmp_path / "header.csv").write_text("x\n")
    (tmp_path / "nothing.jsonl").touch()
    for name, where in (("header.csv", None), ("nothing.jsonl", None), ("batch.csv", "x > 9")):
        assert shardline.predict(model, tmp_path / name, tmp_path / "out.csv", set={"where": where}).rows == 0
        assert next(csv.reader((tmp_path / "out.csv").read_text().splitlines())) == ["label", "probabilities", *plain]
