"""A join's source is loaded and packed like the pipeline's own."""

import pytest

import shardline
from shardline.orchestration import transport
from shardline.spec import loading

FILE = """
name: flights
source: &flights {uri: flights.csv}
label: late
joins:
  weather: {source: weather.csv, key: origin}
  route:
    source: *flights
    key: origin
    time: landed
    at: departs
    aggregate: {z: {count: "*"}, a: {mean: delay}, m: {max: delay}}
  plane:
    source: {uri: "jdbc:h2:tcp://db/x", table: planes, jars: [h2.jar], password: {file: secret}}
    key: tailnum
  gate:
    source: {uri: "duckdb:///:memory:", query: "SELECT * FROM 'gates.csv'"}
    key: gate
"""
SECRET = "hunter2"


def load(folder, overrides={}):
    return loading.loads(FILE, overrides, name="p.yaml", folder=folder)


def test_paths_are_relative_to_the_file(tmp_path):
    joins = load(tmp_path).joins
    assert joins["weather"].source.uri == str(tmp_path / "weather.csv")
    assert joins["plane"].source.jars == (str(tmp_path / "h2.jar"),)
    assert joins["plane"].source.password.file == str(tmp_path / "secret")
    assert str(tmp_path / "gates.csv") in joins["gate"].source.query


def test_an_override_reaches_into_the_short_form(tmp_path):
    source = load(tmp_path, {"joins.weather.source.delimiter": ";"}).joins["weather"].source
    assert source.uri == str(tmp_path / "weather.csv")
    assert source.delimiter == ";"


def test_an_override_leaves_alone_the_source_that_a_yaml_alias_repeats(tmp_path):
    pipeline = load(tmp_path, {"joins.route.source.uri": "history.csv"})
    assert pipeline.joins["route"].source.uri == str(tmp_path / "history.csv")
    assert pipeline.source.uri == str(tmp_path / "flights.csv")


def test_null_removes_a_join_or_an_aggregate(tmp_path):
    pipeline = load(tmp_path, {"joins.weather": None, "joins.route.aggregate.a": None})
    assert list(pipeline.joins) == ["route", "plane", "gate"]
    assert list(pipeline.joins["route"].aggregate) == ["z", "m"]
    assert load(tmp_path, {"joins": {}}).joins == {}


def test_removing_a_misspelt_join_is_refused(tmp_path):
    with pytest.raises(
        shardline.InputError, match=r"--set joins\.wether: unknown name 'wether'; did you mean 'weather'"
    ):
        load(tmp_path, {"joins.wether": None})


def test_the_order_of_joins_and_aggregates_survives_packing(tmp_path):
    pipeline = load(tmp_path)
    unpacked = transport.unpacked(transport.packed(pipeline))
    assert list(unpacked.joins) == ["weather", "route", "plane", "gate"]
    assert list(unpacked.joins["route"].aggregate) == ["z", "a", "m"]
    assert unpacked.portable() == pipeline.portable()


@pytest.mark.parametrize(
    ("uri", "remedy"),
    [
        (f"postgresql://reader:{SECRET}@db/shop", "name it in `joins.weather.source.password`"),
        (f"https://files.example/weather.csv?token={SECRET}", "give the steps the whole URL"),
    ],
)
def test_a_secret_in_the_url_is_hidden_kept_through_a_change_and_never_packed(tmp_path, uri, remedy):
    pipeline = loading.changed(load(tmp_path, {"joins.weather.source.uri": uri}), {"name": "other"}, {})
    assert SECRET not in pipeline.portable() + repr(pipeline)
    with pytest.raises(shardline.InputError, match=rf"joins\.weather\.source\.uri: a secret .*{remedy}"):
        transport.packed(pipeline)


def test_a_typed_password_does_not_follow_a_join_to_another_server(tmp_path):
    pipeline = load(tmp_path, {"joins.weather.source.uri": f"postgresql://reader:{SECRET}@db/shop"})
    moved = loading.changed(pipeline, {"joins.weather.source.uri": "postgresql://reader@other/shop"}, {})
    assert moved.joins["weather"].source.typed_secrets is None
