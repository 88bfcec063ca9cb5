"""A row of a request gets what `predict` gives it, however it is spelled and whatever rows come with it."""

import datetime as dt
import functools
import random
import unicodedata
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow.parquet as pq
import pytest
from support import orders
from support.orders import ORDERS
from support.request_rows import as_requested, predicted_as_json

from shardline.errors import InputError
from shardline.export.model import raw_tensors
from shardline.serving.rows import RequestColumn, RowError, RowScorer, inputs

ROWS = as_requested(ORDERS.drop_columns("y").slice(0, 200))
ROW = ROWS[0]


def as_time(text):
    return dt.datetime.fromisoformat(text).replace(tzinfo=dt.UTC)


def same(value):
    return value


NUMBERS = [same, float, str, "{:,.2f}".format, " {} ".format]
WHOLE_NUMBERS = [same, float, str, "{:03d}".format]
TIMES = [
    same,
    lambda text: as_time(text).isoformat(),
    lambda text: as_time(text).astimezone(dt.timezone(dt.timedelta(hours=-5))).isoformat(),
    lambda text: as_time(text).strftime("%d.%m.%Y %H:%M"),
    lambda text: as_time(text).strftime("%b %d, %Y %I:%M %p"),
    lambda text: int(as_time(text).timestamp()),
    lambda text: as_time(text).timestamp() * 1000,
]
SPELLINGS = {
    "Unit Price": NUMBERS,
    "count": WHOLE_NUMBERS,
    "age": WHOLE_NUMBERS,
    "ratio": [same, str],
    "fee": [same, float],
    "store": WHOLE_NUMBERS,
    "code": [same, " {} ".format, lambda code: 7],
    "region": [same, lambda text: unicodedata.normalize("NFD", text), str.lower, lambda text: "N/A"],
    "answer": [same, lambda text: text == "True", str.lower],
    "gift": [same, int, str, lambda gift: "yes" if gift else "no"],
    "day": TIMES,
    "placed": TIMES,
    "paid": TIMES,
    "wait": [same, lambda text: 300],
    "tags": [same, str, lambda tags: "hot"],
    "size": [same, str, lambda size: [int(length) for length in size]],
    "weight": WHOLE_NUMBERS,
    "rank": [same, lambda rank: 1],
}


@pytest.fixture(scope="module")
def model(train, tmp_path_factory):
    path = tmp_path_factory.mktemp("orders") / "orders.parquet"
    pq.write_table(ORDERS, path)
    return train(path, orders.SOURCE, params=orders.PARAMS, features=orders.FEATURES).model


@pytest.fixture(scope="module")
def scorer(model):
    return RowScorer.open(model)


def respelled(seed):
    """Some rows as one client would send them: with one spelling of each name and column, and gaps anywhere."""
    chance = random.Random(seed)
    rows = [{} for _ in range(25)]
    for name in chance.sample(list(SPELLINGS), len(SPELLINGS)):
        key = chance.choice([name, name, name.upper(), name.replace(" ", "_")])
        spell = SPELLINGS[name][seed % len(SPELLINGS[name])] if seed < 7 else chance.choice(SPELLINGS[name])
        for row, source in zip(rows, chance.sample(ROWS, len(rows)), strict=True):
            is_missing = source[name] is None or chance.random() < 0.1
            row[key] = None if is_missing else spell(source[name])
    return rows


def test_rows_of_many_clients_get_what_predict_gives_each_client(model, scorer, tmp_path):
    pairs = []
    for seed in range(9):
        rows = respelled(seed)
        pairs += zip(rows, predicted_as_json(model, rows, tmp_path), strict=True)
    random.Random(0).shuffle(pairs)
    rows = [row for row, _ in pairs]
    expected = [prediction for _, prediction in pairs]
    assert len({prediction["value"] for prediction in expected}) > 200

    assert scorer.score(rows).predictions == expected
    assert [scorer.score([row]).predictions[0] for row in rows[:40]] == expected[:40]


def test_each_value_of_a_column_is_read_by_its_own_type(scorer):
    chance = random.Random(0)
    rows = []
    for row in ROWS[:60]:
        rows.append({name: value and chance.choice(SPELLINGS[name])(value) for name, value in row.items()})
    alone = [scorer.score([row]).predictions[0] for row in rows]
    assert scorer.score(rows).predictions == alone
    assert scorer.score_columns({name: [row[name] for row in rows] for name in ROW}).predictions == alone


def test_awkward_values_get_what_predict_gives(model, scorer, tmp_path):
    changes = [
        {"age": -999, "region": "?", "Unit Price": -999},
        {"count": 0},
        {"Unit Price": float("nan"), "ratio": float("inf")},
        {"region": "", "code": "\x00", "answer": "null"},
        {"store": 2.5, "region": "x" * 5000},
        {"tags": ["hot", None, "new", "old"], "size": [None, 1.0]},
        {"placed": "9999-12-31 23:59:59.999999", "day": "0001-01-01"},
        dict.fromkeys(ROW),
    ]
    rows = [ROW | change for change in changes]
    expected = predicted_as_json(model, rows, tmp_path)
    assert scorer.score(rows).predictions == expected
    assert [scorer.score([row]).predictions[0] for row in rows] == expected


def test_a_derived_column_is_taken_from_a_row_that_lacks_its_operands(model, scorer, tmp_path):
    lacking = {name: value for name, value in ROW.items() if name != "rank"}
    rows = [lacking | {"is_first": True}, lacking | {"is_first": False}]
    expected = predicted_as_json(model, rows, tmp_path)
    assert expected[0] != expected[1]
    assert scorer.score(rows).predictions == expected


def test_extra_keys_are_ignored(scorer):
    extras = [{"y": "junk"}, {"trace": {"id": [1, {}]}}, {"": None}]
    assert scorer.score([ROW | extra for extra in extras]).predictions == scorer.score([ROW]).predictions * 3


@pytest.mark.parametrize(
    ("column", "value", "said"),
    [
        ("age", "old", 'found "old", expected a whole number'),
        ("age", [1], "found [1], expected a whole number"),
        ("count", 2.5, "found 2.5, expected a whole number"),
        ("count", 10**30, "expected a whole number"),
        ("gift", 2, "found 2, expected true or false"),
        ("region", {"a": 1}, 'found {"a": 1}, expected text'),
        ("region", "\ud800", "not valid JSON"),
        ("region", functools.reduce(lambda inner, _: [inner], range(5000), []), "nested"),
        ("region", b"x", "found a bytes"),
        ("day", "2026-02-30", "expected a date like 2026-01-31"),
        ("day", "01/02/2026", "whether the day or the month comes first"),
        ("placed", 5, "found 5, expected a time"),
        ("wait", "soon", "expected a length of time"),
        ("size", [1.0], "found [1.0], expected a list of shape [2]"),
        ("size", ["a", "b"], "each item is a number"),
    ],
)
def test_a_bad_value_is_named_with_its_row_and_column(scorer, column, value, said):
    other_keys = {name.upper(): cell for name, cell in ROW.items()}
    with pytest.raises(RowError) as raised:
        scorer.score([other_keys, ROW, ROW | {column: None}, ROW | {column: value}, ROW])
    assert (raised.value.row, raised.value.column) == (3, column)
    assert str(raised.value).startswith(f"row 3, column {column!r}: ")
    assert said in str(raised.value)


def test_a_row_that_lacks_a_key_or_is_no_object_is_named(scorer):
    lacking = {name: value for name, value in ROW.items() if name != "age"}
    with pytest.raises(RowError, match=r"row 1, column 'age': the row has no such key.*send null"):
        scorer.score([ROW, lacking])
    with pytest.raises(RowError, match=r"row 1: found \[1, 2\], expected an object"):
        scorer.score([ROW, [1, 2]])
    with pytest.raises(InputError, match="the same number of rows"):
        scorer.score_columns({name: [value] for name, value in ROW.items()} | {"age": [1, 2]})


def test_a_derive_that_fails_names_its_row_and_spoils_no_later_request(scorer):
    before = scorer.score([ROW]).predictions
    with pytest.raises(RowError, match=r"""row 2, column 'is_first': it cannot be computed from {"rank": "top"}"""):
        scorer.score([ROW, ROW | {"count": "3"}, ROW | {"rank": "top"}])
    assert scorer.score([ROW]).predictions == before


def test_unknown_categories_are_counted_but_not_missing_or_respelled_ones(scorer):
    regions = ["Mars", "Mars", None, "N/A", " EMEA"]
    rows = [ROW | {"region": region} for region in regions] + [ROW | {"tags": ["new", "hot"], "store": 9}]
    assert scorer.score(rows).unknown == {"region": 2, "tags": 1, "store": 1}
    assert scorer.score([ROW]).unknown == {}


def test_the_exports_own_tensors_are_scored_as_they_are(scorer):
    derived = ["total", "share", "has_share", "is_true", "lead", "tag_count", "is_first"]
    table = ORDERS.slice(0, 3)
    for name in derived:
        table = table.append_column(name, [[1.0, 0.0, None]])
    tensors = raw_tensors(table, scorer.model.description.inputs)
    tensors["region"][:] = [" EMEA", "", "NA"]
    (expected,) = scorer.model.score_tensors(tensors, 3)
    scored = scorer.score_tensors(tensors)
    np.testing.assert_array_equal(scored.outputs["value"], expected["value"])
    assert scored.unknown == {"region": 1}


def test_the_columns_of_a_request_are_the_raw_ones(scorer):
    columns = {column.name: column for column in scorer.columns}
    assert list(columns) == list(ROW)
    assert columns["paid"] == RequestColumn("paid", "timestamptz")
    assert columns["tags"] == RequestColumn("tags", "string", (-1,))
    assert columns["size"] == RequestColumn("size", "float", (2,))


def test_no_rows_give_no_predictions(scorer):
    assert scorer.score([]).predictions == []
    assert scorer.score_columns({name: [] for name in ROW}).outputs["value"].shape == (0,)


def test_threads_get_their_own_answers_while_remembered_values_are_dropped(scorer, monkeypatch):
    requests = [[row | {"age": f"{place}.5"}, row] for place, row in enumerate(ROWS[:80])]
    expected = [scorer.score(rows).predictions for rows in requests]
    monkeypatch.setattr(inputs, "MOST_REMEMBERED", 3)
    fresh = RowScorer.open(scorer.model.uri)
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda rows: fresh.score(rows).predictions, requests)) == expected
