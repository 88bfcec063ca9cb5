"""`predict` fills in a model's joined columns as training did, and says when it cannot."""

import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from support import cli, formats, trips
from support.data import read_splits
from support.trips import CARS, TRIPS, WEATHER, days

import shardline
from shardline.errors import InputError
from shardline.export.model import Model

JOINED = ["car_seats", "car_maker", "weather_rain", "past_mean", "past_long"]
NEW_TRIPS = days(TRIPS, 35, 38).drop_columns("y")


def write_tables(folder):
    formats.csv(TRIPS, folder / "trips.csv")
    formats.csv(CARS, folder / "cars.csv")
    formats.csv(WEATHER, folder / "weather.csv")
    formats.csv(pa.table({"city": trips.CITIES, "size": [1, 2, 3]}), folder / "unused.csv")
    formats.csv(NEW_TRIPS, folder / "batch.csv")


def pipeline_in(folder):
    return {
        "name": "trips",
        "root": str(folder / "root"),
        "params": trips.TRAINING,
        "source": {"uri": str(folder / "trips.csv"), **trips.SOURCE},
        "label": "y",
        "joins": trips.joins(folder),
        "features": trips.FEATURES,
        "train": {"model": "gbdt"},
        "export": ["onnx"],
    }


def joined_rows(step):
    return pa.concat_tables(read_splits(step.uri).values()).sort_by("id")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trips")
    write_tables(folder)
    return folder


@pytest.fixture(scope="module")
def run(folder):
    return shardline.run(pipeline_in(folder), until="export")


@pytest.fixture(scope="module")
def expected(folder):
    """The new trips, as the join step gives them once the window of training has grown to hold them."""
    later = shardline.run(pipeline_in(folder), until="join", params={"end": "2026-03-01"})
    return days(joined_rows(later.steps["join"]), 35, 38)


@pytest.fixture
def score(run, predict, tmp_path):
    """Scores a table, with some of the joins' tables replaced by others."""

    def scored(batch=NEW_TRIPS, save=formats.csv, tables={}, set={}, **options):
        changes = dict(set)
        for name, table in tables.items():
            save(table, tmp_path / name)
            changes[f"joins.{name}.source.uri"] = str(tmp_path / name)
        save(batch, tmp_path / "batch")
        return predict(run.model, tmp_path / "batch", set=changes, **{"keep": JOINED} | options)

    return scored


def assert_joined_as(scored, expected):
    for name in JOINED:
        assert scored[name] == expected[name].to_pylist(), name


def replaced(table, name, values):
    return table.set_column(table.schema.get_field_index(name), name, values)


def test_the_training_source_gets_the_models_predictions_for_the_rows_of_the_join_step(run, score):
    rows = joined_rows(run.steps["join"])
    scored, done = score(days(TRIPS, 0, 30), keep=["id", *JOINED], set={"partition_size": 8000})
    assert scored["id"] == rows["id"].to_pylist()
    assert_joined_as(scored, rows)
    direct = np.concatenate([outputs["value"] for outputs in Model.open(run.model).score(rows)])
    np.testing.assert_array_equal(scored["value"], direct.ravel())
    assert np.corrcoef(scored["value"], rows["y"])[0, 1] > 0.9
    assert done.warnings == []


def test_the_window_of_training_hides_no_new_row_and_the_rest_of_its_where_holds(score, expected):
    scored, done = score()
    assert_joined_as(scored, expected)
    assert max(scored["weather_rain"]) < 99
    assert done.warnings == []
    count = len(NEW_TRIPS)
    assert f"weather: matched {count} of {count} rows (100%); in training 100%" in done.notices


def test_parameters_that_narrow_the_batch_leave_the_tables_their_history(score, expected):
    scored, done = score(TRIPS, params={"start": "2026-02-05", "end": "2026-02-08"})
    assert_joined_as(scored, expected)
    assert done.warnings == []


def test_the_batch_and_the_tables_may_be_in_another_format(score, expected):
    cars = CARS.rename_columns([name.upper() for name in CARS.column_names])
    scored, _ = score(save=formats.parquet, tables={"car": cars, "weather": WEATHER, "past": TRIPS})
    assert_joined_as(scored, expected)


def test_keys_stay_text_where_a_small_table_and_batch_look_like_numbers(score):
    cars = replaced(CARS[:2], "plate", pa.array(["10", "11"]))
    batch = replaced(NEW_TRIPS[:2], "car", pa.array(["011", "10"]))
    scored, _ = score(batch, tables={"car": cars})
    assert scored["car_seats"] == [None, CARS["seats"][0].as_py()]


def test_a_column_of_whole_numbers_may_get_fractions_but_not_words(score, expected):
    scored, _ = score(tables={"weather": replaced(WEATHER, "rain", pc.add(WEATHER["rain"], 0.5))})
    assert scored["weather_rain"] == pc.add(expected["weather_rain"], 0.5).to_pylist()
    with pytest.raises(InputError, match=r"joins\.car\.source.*line 2.*'seats'.*'many'"):
        score(tables={"car": replaced(CARS, "seats", pa.array(["many"] * len(CARS)))})


def test_a_table_needs_only_the_columns_that_are_used(score, expected):
    scored, _ = score(tables={"car": CARS.drop_columns("colour")})
    assert_joined_as(scored, expected)
    with pytest.raises(InputError, match=r"joins\.car\.source: .* lacks a column that the model needs: .*'seats'"):
        score(tables={"car": CARS.drop_columns("seats")})
    with pytest.raises(InputError, match=r"joins\.weather\.source: .* lacks a column that the condition .*'sensor'"):
        score(tables={"weather": WEATHER.drop_columns("sensor")})


@pytest.mark.parametrize(("column", "join"), [("car", "car"), ("minute", "weather")])
def test_a_batch_without_a_key_or_what_at_is_made_of_is_refused(score, column, join):
    with pytest.raises(InputError, match=f"lacks a column that the join {join} needs: unknown column '{column}'"):
        score(NEW_TRIPS.drop_columns(column))


def test_a_batch_that_has_the_joined_columns_needs_neither_keys_nor_tables(score, expected):
    gone = {f"joins.{name}.source.uri": "gone.csv" for name in ("car", "weather", "past")}
    scored, done = score(expected.select(["km", *JOINED]), set=gone)
    assert scored["value"] == score()[0]["value"]
    assert "weather: took 'weather_rain' from the batch; the join's table was not read" in done.notices


def test_a_batch_that_has_some_joined_columns_gets_the_others(score, expected):
    own = pa.array([1.5] * len(NEW_TRIPS))
    scored, done = score(NEW_TRIPS.append_column("past_mean", own))
    assert_joined_as(scored, replaced(expected, "past_mean", own))
    assert "past: took 'past_mean' from the batch; only the rest was joined" in done.notices
    # A row is still matched by the longest window, so its rate can be compared with training's.
    rates = [[notice for notice in result.notices if "past: matched" in notice] for result in (done, score()[1])]
    assert len(rates[0]) == 1
    assert rates[0] == rates[1]


def test_a_joined_column_that_is_no_input_can_be_kept(score, expected):
    scored, _ = score(keep=["car_colour"])
    assert scored["car_colour"] == expected["car_colour"].to_pylist()
    with pytest.raises(InputError, match="did you mean 'car_colour'"):
        score(keep=["car_color"])


def test_a_join_that_adds_no_input_is_not_run(score):
    _, done = score(set={"joins.unused.source.uri": "gone.csv"})
    assert done.rows == len(NEW_TRIPS)
    with pytest.raises(InputError, match="unknown join 'wether'; did you mean 'weather'"):
        score(set={"joins.wether.source.uri": "gone.csv"})


def test_an_empty_batch_gives_no_predictions(score):
    for save in (formats.csv, formats.jsonl):
        scored, done = score(NEW_TRIPS[:0], save=save)
        assert scored == {name: [] for name in [*JOINED, "value"]}
        assert len(done.warnings) == 1


def test_an_empty_table_is_not_taken_for_an_empty_batch(score, tmp_path):
    (tmp_path / "empty.csv").touch()
    with pytest.raises(InputError, match=r"joins\.car\.source: .* is empty"):
        score(set={"joins.car.source.uri": str(tmp_path / "empty.csv")})


def test_a_tables_bad_rows_are_listed_beside_the_predictions(score, tmp_path):
    seats = pa.array(["many", *map(str, CARS["seats"][1:].to_pylist())])
    _, done = score(tables={"car": replaced(CARS, "seats", seats)}, set={"joins.car.source.max_bad_rows": 1})
    listing = tmp_path / "predictions.parquet.car-table.rejected.jsonl"
    assert f"car: its table has 1 bad row, listed in {listing}" in done.warnings
    assert "many" in listing.read_text()


def test_fewer_matches_are_one_warning_and_not_one_for_each_column(score):
    _, done = score(tables={"car": CARS[:10]})
    (warning,) = done.warnings
    assert warning.startswith("car: only ")
    assert "of the rows were matched, and in training 9" in warning


def test_values_that_are_missing_in_matched_rows_are_still_a_warning(score):
    _, done = score(tables={"car": replaced(CARS, "seats", pa.nulls(len(CARS)))})
    (warning,) = done.warnings
    assert warning.startswith("column 'car_seats'")


def test_a_stale_table_is_a_warning_although_every_row_is_matched(score):
    scored, done = score(tables={"weather": days(WEATHER, 0, 36)})
    assert None not in scored["weather_rain"]
    (warning,) = done.warnings
    assert warning.startswith("weather: the matches are much older than in training")
    assert "its table ends at 2026-02-05 23:00" in warning


def test_a_self_join_whose_table_lacks_the_batchs_days_is_a_warning(score):
    _, done = score(days(NEW_TRIPS, 35, 36), tables={"past": days(TRIPS, 0, 35)})
    (warning,) = done.warnings
    assert warning.startswith("past: the batch's rows are not in the table")


def test_a_table_with_less_history_than_its_windows_is_a_warning(score):
    _, done = score(tables={"past": days(TRIPS, 33, 40)})
    (warning,) = done.warnings
    assert warning.startswith("past: the windows lack history: its table starts at 2026-02-03")
    assert score(tables={"past": days(TRIPS, 28, 40)})[1].warnings == []


def test_model_json_describes_the_joins_that_add_inputs(run, folder):
    described = json.loads(Path(run.model, "model.json").read_text())
    assert described["format_version"] == 1
    assert list(described["joins"]) == ["car", "weather", "past"]
    car = described["joins"]["car"]
    assert car["settings"] == {"key": {"car": "plate"}}
    assert car["source"]["types"] == {"plate": "string", "seats": "int", "maker": "string", "colour": "string"}
    assert car["columns"] == {"car_seats": "int64", "car_maker": "string", "car_colour": "string"}
    train = read_splits(run.steps["join"].uri)["train"]
    assert car["matches"]["matched"] == len(train) - train["car_seats"].null_count

    tables = shardline.lineage(run.model)["source"]["joins"]
    assert tables["unused"]["uri"] == str(folder / "unused.csv")
    assert len({table["fingerprint"] for table in tables.values()}) == 4


def test_the_step_runs_again_only_when_a_table_that_it_reads_changes(run, folder, tmp_path):
    formats.csv(CARS, tmp_path / "cars.csv")
    section = {"uri": str(folder / "batch.csv"), "keep": ["car_seats"]}
    section["joins"] = {"car": {"source": str(tmp_path / "cars.csv")}}

    def step():
        pipeline = pipeline_in(folder) | {"predict": section}
        return shardline.step("predict", pipeline, inputs={"export": run.model}, root=tmp_path / "root")

    first = step()
    assert {file.path.partition("/")[0] for file in first.manifest.files} == {"predictions"}
    assert first.manifest.details["joins"]["car"]["whole"]["rows"] == len(NEW_TRIPS)
    assert step().cached
    formats.csv(replaced(CARS, "seats", pa.array([100] * len(CARS))), tmp_path / "cars.csv")
    second = step()
    assert set(pq.read_table(f"{second.uri}/predictions")["car_seats"].to_pylist()) == {100, None}
    assert second.manifest.inputs["weather table"] == first.manifest.inputs["weather table"]


@pytest.mark.slow
def test_the_command_says_how_to_name_a_table_that_is_out_of_reach(tmp_path):
    there = tmp_path / "there"
    there.mkdir()
    write_tables(there)
    model = shutil.copytree(shardline.run(pipeline_in(there), until="export").model, tmp_path / "model")
    here = there.rename(tmp_path / "here")

    done = cli.shardline("predict", model, "batch.csv", "out.csv", cwd=here, status=2)
    assert "--set joins.car.source.uri=URI" in " ".join(done.stderr.split())
    names = ["--set=joins.car.source.uri=cars.csv", "--set=joins.weather.source=weather.csv"]
    done = cli.shardline(
        "predict", model, "batch.csv", "out.csv", *names, "--set=joins.past.source.uri=trips.csv", cwd=here
    )
    assert "weather: matched" in done.stderr
    assert "warning" not in done.stderr
