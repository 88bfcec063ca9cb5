"""What a user is told about a join that cannot work."""

import pytest
import yaml
from support.joins import added_columns

import shardline
from shardline import InputError

ORDERS = "id,user,placed,y\n1,7,2026-01-02 10:00,0\n2,8,2026-01-03 10:00,1\n3,,2026-01-03 11:00,1\n"
VISITS = "user,seen,page,spent\n7,2026-01-01 09:00,home,1.5\n7,2026-01-02 09:00,cart,2\n8,2026-01-05 09:00,home,3\n"
TIMED = {"time": "seen", "at": "placed"}


def pipeline_file(folder, join, visits=VISITS, name="j", **settings):
    (folder / "orders.csv").write_text(ORDERS)
    (folder / "visits.csv").write_text(visits)
    join = {"source": "visits.csv", "key": "user"} | join
    document = {"name": "shop", "source": "orders.csv", "label": "y", "split": {"train": 1}, "joins": {name: join}}
    (folder / "pipeline.yaml").write_text(yaml.safe_dump(document | settings, sort_keys=False))
    return folder / "pipeline.yaml"


def windowed(**aggregate):
    return TIMED | {"aggregate": {"a": aggregate}}


@pytest.mark.parametrize(
    ("join", "expected"),
    [
        ({"key": []}, "joins.j.key: needs at least 1"),
        ({"key": [["a", "b"]]}, "joins.j.key: takes a column, a list of columns, or a mapping"),
        ({"time": "seen"}, "joins.j.time: needs `at`"),
        ({"at": "placed"}, "joins.j.at: needs `time`"),
        ({"aggregate": {"a": {"count": "*"}}}, "joins.j.aggregate: needs `time`"),
        (TIMED | {"max_age": 3}, "joins.j.max_age: '3' is not a length of time"),
        (TIMED | {"delay": "-1h"}, "joins.j.delay: '-1h' is not a length of time"),
        (TIMED | {"delay": "1h", "max_age": "60m"}, "joins.j.max_age: must be longer than the `delay` of 1h"),
        (windowed(count="*") | {"max_age": "1h"}, "joins.j.max_age: is for the latest row"),
        (windowed(over="1d"), "joins.j.aggregate.a: needs one of count, sum, mean"),
        (windowed(median="spent"), "joins.j.aggregate.a.median: unknown key"),
        (windowed(sum="spent", max="spent"), "joins.j.aggregate.a.max: cannot be combined with `sum`"),
        (windowed(mean="*"), "joins.j.aggregate.a.mean: needs a column"),
        ({"source": "{day}.csv"}, "joins.j.source.uri: unknown parameter 'day'"),
    ],
)
def test_a_mistake_in_the_settings_is_found_on_loading(tmp_path, join, expected):
    with pytest.raises(InputError, match=r"pipeline.yaml:\d+:\d+: ") as raised:
        shardline.load(pipeline_file(tmp_path, join))
    assert expected in str(raised.value)


@pytest.mark.parametrize(
    ("join", "expected"),
    [
        ({"key": "usr"}, "joins.j.key: in the source, unknown column 'usr'; did you mean 'user'?"),
        ({"key": {"user": "usr"}}, "joins.j.key: in their table, unknown column 'usr'"),
        ({"source": "nowhere.csv"}, "joins.j.source.uri: "),
        ({"source": {"uri": "visits.csv", "where": "nothing > 1"}}, "joins.j.source.where: unknown column 'nothing'"),
        ({}, "joins.j.key: a lookup needs one row for each key, but their table has several for 7; add a column"),
        ({"key": {"user": "page"}}, "our 'user' is int64, like 7, 8, and their 'page' is string, like 'home', 'cart'"),
        (
            TIMED | {"time": "spent"},
            "joins.j.time: must be a date or timestamp column, but 'spent' is double, like 1.5",
        ),
        (windowed(mean="page"), "joins.j.aggregate.a.mean: takes numbers, but 'page' is string, like 'home'"),
        (windowed(count="*", where="spent"), "joins.j.aggregate.a.where: must be true or false for each row"),
        (windowed(count="*", where="placed > seen"), "joins.j.aggregate.a.where: unknown column 'placed'"),
        (windowed(count="*", where="page::INT > 1"), "joins.j.aggregate.a.where: Could not convert string 'home'"),
        ({"source": {"uri": "visits.csv", "select": "user"}}, "joins.j: adds no column"),
    ],
)
def test_a_join_that_does_not_suit_the_tables_is_refused(tmp_path, join, expected):
    with pytest.raises(InputError, match=r"pipeline.yaml:\d+:\d+: ") as raised:
        shardline.run(pipeline_file(tmp_path, join), until="join")
    assert expected in str(raised.value)
    assert not list(tmp_path.glob(".shardline/join/*/*/manifest.json"))


def test_a_key_that_repeats_is_found_although_no_row_of_ours_has_it(tmp_path, any_route):
    visits = "user,v\n" + "".join(f"{user},1\n" for user in [*range(100, 140), 120])
    with pytest.raises(InputError, match="several for 120;"):
        shardline.run(pipeline_file(tmp_path, {}, visits), until="join")


def test_a_condition_on_a_column_with_no_value_asks_for_its_type(tmp_path):
    file = pipeline_file(tmp_path, windowed(count="*", where="spent > 1"), "user,seen,spent\n7,2026-01-01 09:00,\n")
    with pytest.raises(InputError, match="'spent' has no value to tell its type; declare that"):
        shardline.run(file, until="join")


def test_an_added_column_never_replaces_another(tmp_path):
    source = {"uri": "orders.csv", "derive": {"j_page": "1"}}
    with pytest.raises(InputError, match="would add a column 'j_page', which the source has already"):
        shardline.run(pipeline_file(tmp_path, TIMED, source=source), until="join")


def test_bad_rows_of_their_table_stop_the_run_or_are_counted(tmp_path):
    file = pipeline_file(tmp_path, TIMED, VISITS + "8,2026-01-01 09:00,home,3,extra\n")
    with pytest.raises(InputError, match=r"visits.csv, line 5: .* raise `joins.j.source.max_bad_rows`"):
        shardline.run(file, until="join")
    (warning,) = shardline.run(file, until="join", set={"joins.j.source.max_bad_rows": 1}).warnings
    assert "j: its table has 1 bad row, listed in" in warning


@pytest.mark.parametrize(
    ("visits", "expected"),
    [
        (VISITS.replace("2026", "2062"), "their 'seen' is timestamp[us], like 2062-01-01 09:00:00"),
        (VISITS.replace("\n7,", "\n,").replace("\n8,", "\n,"), "our 'user' is int64, like 7, 8, and their 'user' is"),
    ],
)
def test_a_join_that_matches_nothing_shows_both_sides(tmp_path, visits, expected):
    run = shardline.run(pipeline_file(tmp_path, TIMED, visits), until="join")
    assert added_columns(run.steps["join"])["page"] == [None] * 3
    assert expected in run.warnings[0]


def test_features_are_checked_against_the_joined_columns_even_if_the_join_is_cached(tmp_path):
    file = pipeline_file(tmp_path, TIMED, features={"columns": {"j_spent": ["zscore"]}})
    shardline.run(file, until="join")
    with pytest.raises(InputError, match="unknown column 'j_pag'; did you mean 'j_page'"):
        shardline.run(file, until="join", set={"evaluate.slices": ["j_pag"]})


def test_a_later_step_refuses_rows_that_have_not_been_joined(tmp_path):
    file = pipeline_file(tmp_path, TIMED)
    steps = shardline.run(file, until="join").steps
    with pytest.raises(InputError, match="has not been through the step join"):
        shardline.step("validate", file, inputs={"ingest": steps["ingest"].uri})
    validated = shardline.step("validate", file, inputs={"join": steps["join"].uri})
    assert shardline.step("validate", file, inputs={"ingest": steps["join"].uri}).uri == validated.uri
    with pytest.raises(InputError, match="is the artifact of join, not of ingest"):
        shardline.step("join", file, inputs={"ingest": steps["join"].uri})
