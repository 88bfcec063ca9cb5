"""A request's joined columns are those of `predict`, from tables that are held in memory."""

import json
import subprocess
import sys

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from support import formats, trips
from support.request_rows import as_requested, predicted_as_json
from support.trips import CARS, TRIPS, WEATHER, days

from shardline.errors import InputError, ShardlineError
from shardline.joins.keys import ABSENT, KeyIndex
from shardline.serving.rows import RowError, RowScorer, joins
from shardline.spec.predict import SourceChanges

JOINED = ["car_seats", "car_maker", "weather_rain", "past_mean", "past_long"]
ROWS = as_requested(days(TRIPS, 35, 37).drop_columns("y"))
ROW = ROWS[0] | {"car": "003"}


@pytest.fixture(scope="module")
def model(train, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trips")
    formats.csv(TRIPS, folder / "trips.csv")
    formats.csv(CARS, folder / "cars.csv")
    formats.csv(WEATHER, folder / "weather.csv")
    formats.csv(pa.table({"city": trips.CITIES, "size": [1, 2, 3]}), folder / "unused.csv")
    sections = {"params": trips.TRAINING, "joins": trips.joins(folder), "features": trips.FEATURES}
    return train(folder / "trips.csv", trips.SOURCE, **sections).model


@pytest.fixture(scope="module")
def scorer(model):
    return RowScorer.open(model)


def with_cars(model, cars, path):
    formats.csv(cars, path)
    return RowScorer.open(model, {"car": SourceChanges(uri=str(path))})


def test_lookups_as_of_joins_and_windows_are_filled_in_as_by_predict(model, scorer, tmp_path):
    changes = [{"car": None}, {"city": "nowhere"}, {"day": None}, {"day": "2020-01-01"}, {"day": "2030-01-01"}]
    rows = ROWS + [ROW | change for change in changes]
    expected = predicted_as_json(model, rows, tmp_path, keep=JOINED)
    scored = scorer.score(rows)
    together = [joined | prediction for joined, prediction in zip(scored.joined, scored.predictions, strict=True)]
    assert together == expected
    for row, wanted in zip(rows, expected, strict=True):
        alone = scorer.score([row])
        assert alone.joined[0] | alone.predictions[0] == wanted

    assert scored.unmatched["car"] == sum(row["car_seats"] is None for row in expected)
    assert scored.unmatched["weather"] == 4
    assert any("with no end at :end" in notice for notice in scorer.notices)


def test_a_joined_column_that_a_row_holds_is_taken_as_it_is(model, scorer, tmp_path):
    held = ROW | {"car_seats": 2, "weather_rain": 9}
    del held["city"]
    scored = scorer.score([ROW, held, ROW])
    assert scored.predictions[1] == predicted_as_json(model, [held], tmp_path)[0]
    assert scored.predictions[1] != scored.predictions[0]
    assert [list(joined) for joined in scored.joined] == [JOINED, ["car_maker", "past_mean", "past_long"], JOINED]


def test_a_row_needs_the_keys_of_the_joins(scorer):
    assert [column.name for column in scorer.columns] == ["day", "minute", "car", "city", "km"]
    with pytest.raises(RowError, match=r"row 0, column 'city': .* the join weather needs it"):
        scorer.score([{name: value for name, value in ROW.items() if name != "city"}])


def test_a_join_with_no_table_takes_its_columns_from_the_rows(model, scorer):
    unjoined = RowScorer.open(model, {"weather": None})
    assert "weather_rain" in [column.name for column in unjoined.columns]
    scored = scorer.score([ROW])
    assert unjoined.score([ROW | scored.joined[0]]).predictions == scored.predictions
    with pytest.raises(RowError, match="column 'weather_rain'"):
        unjoined.score([ROW])


def test_a_changed_table_is_read_again_and_a_broken_one_leaves_the_last(model, tmp_path):
    path = tmp_path / "cars.csv"
    scorer = with_cars(model, CARS, path)
    assert scorer.refresh_tables() == []

    formats.csv(CARS.set_column(1, "seats", pc.add(CARS["seats"], 100)), path)
    assert scorer.score([ROW]).joined[0]["car_seats"] < 100
    assert scorer.refresh_tables() == ["car"]
    assert scorer.score([ROW]).joined[0]["car_seats"] > 100

    formats.csv(pa.concat_tables([CARS, CARS]), path)
    with pytest.raises(InputError, match="a lookup needs one row for each key"):
        scorer.refresh_tables()
    path.unlink()
    with pytest.raises(ShardlineError, match=r"(?s)joins\.car\.source.*--set joins\.car=null"):
        scorer.refresh_tables()
    assert scorer.score([ROW]).joined[0]["car_seats"] > 100


def test_scorers_share_a_table_that_is_the_same(model, scorer, tmp_path):
    other = with_cars(model, CARS, tmp_path / "cars.csv")
    assert other._tables["past"] is scorer._tables["past"]
    assert other._tables["car"] is not scorer._tables["car"]


def test_a_table_beyond_the_limit_is_refused(model, tmp_path, monkeypatch):
    monkeypatch.setattr(joins, "MOST_TABLE_BYTES", 100)
    with pytest.raises(InputError, match=r"joins\.car\.source: .*cars\.csv takes over .* of memory"):
        with_cars(model, CARS, tmp_path / "cars.csv")


@pytest.mark.parametrize("count", [10, 120_000])
@pytest.mark.parametrize("spell", [int, "é{}".format])
def test_a_kept_index_finds_a_few_keys_among_any_number(spell, count):
    numbers = range(3 * count, 0, -3)
    index = KeyIndex([pa.array(map(spell, numbers)), pa.array(number % 2 for number in numbers)], is_kept=True)
    wanted = [pa.array(map(spell, [3 * count, 3, 4, 999_999, 6, 6])), pa.array([0, 1, 0, 1, 1, 7])]
    assert index.find(wanted).tolist() == [0, count - 1, ABSENT, ABSENT, ABSENT, ABSENT]


def test_scoring_imports_none_of_the_libraries_of_training(model, scorer):
    absent = ["apache_beam", "keras", "lightgbm", "onnx", "pandas", "scipy", "sklearn", "tensorflow", "torch"]
    script = f"""
import json, sys

class Absent:
    def find_spec(self, name, path, target=None):
        if name in {absent!r}:
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, Absent())
from shardline.serving.rows import RowScorer
print(json.dumps(RowScorer.open({model!r}).score([{ROW!r}]).predictions))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == scorer.score([ROW]).predictions
