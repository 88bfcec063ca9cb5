"""`POST /predict`, with good requests and bad ones."""

import json
import os
import shlex
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.our_server import our_server
from support.programs import wait_until


def test_predictions_equal_those_of_the_predict_command(server, rows, predicted):
    assert server.predict(rows).json == {"predictions": predicted["2"]}
    assert server.predict(rows[:1]).json == {"predictions": predicted["2"][:1]}


def test_a_response_names_its_version_and_its_request(server, rows):
    reply = server.predict(rows[:1], {"X-Request-Id": "order-17"})
    assert (reply.version, reply.headers["X-Request-Id"]) == ("2", "order-17")
    assert len({server.predict(rows[:1]).headers["X-Request-Id"] for _ in range(3)}) == 3


def test_an_offer_of_http2_is_passed_over(server, rows, predicted):
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAMAAABkAAQAoAAAAAIAAAAA"}
    assert server.predict(rows[:1], offer).json == {"predictions": predicted["2"][:1]}


def test_the_curl_line_of_the_start_message_works(server):
    wait_until(lambda: "curl" in server.output, "the start message")
    assert f"Serving churn, version 2, at http://127.0.0.1:{server.port}" in server.output
    (line,) = [line for line in server.output.splitlines() if "curl" in line]
    printed = subprocess.run(line, shell=True, capture_output=True, check=True, env=os.environ | {"no_proxy": "*"})
    assert list(json.loads(printed.stdout)["predictions"][0]) == ["label", "probabilities"]


def test_the_curl_line_has_values_like_those_of_training(server):
    wait_until(lambda: "curl" in server.output, "the start message")
    (line,) = [line for line in server.output.splitlines() if "curl" in line]
    (row,) = json.loads(shlex.split(line)[-1])["rows"]
    assert row["plan"] in ("basic", "plus", "pro", "größer")
    assert row["age"] in range(40, 60)
    assert row["region"] in range(1, 6)
    assert 2 < row["visits per week"] < 4


def test_the_root_lists_the_columns_that_a_request_needs(server):
    (version,) = server.ask("/").json["versions"]
    assert list(version["columns"]) == ["age", "visits per week", "plan", "region", "joined"]
    assert (version["version"], version["classes"]) == ("2", ["no", "yes"])


@pytest.mark.parametrize(
    ("column", "cell", "problem"),
    [
        ("age", b'"old"', "old"),
        ("age", b"[1, 2]", "expected"),
        ("age", b"NaN", "send null"),
        ("age", b"-Infinity", "infinite"),
        ("age", b"1e999", "too large"),
        ("age", b"9" * 5000, "too large"),
        ("joined", b'"2026-02-31"', "2026-02-31"),
        ("plan", b'"\\ud800"', "surrogate"),
        ("plan", b'"\xff"', "UTF-8"),
        ("customer_id", b"[" * 9 + b"]" * 9, "8 levels"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_a_bad_cell_is_refused_by_its_row_and_column(server, rows, column, cell, problem):
    body = json.dumps({"rows": [rows[0], rows[1] | {column: "CELL"}]}).encode().replace(b'"CELL"', cell)
    reply = server.ask("/predict", body)
    assert (reply.status, reply.json["row"], reply.json["column"]) == (400, 1, column)
    assert reply.json["error"].startswith(f"row 1, column {column!r}: ")
    assert problem in reply.json["error"]


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        (b"", "not JSON"),
        (b"age=3", "not JSON"),
        (b'{"rows": [{"age": 3}', "not JSON"),
        (b"[]", "wrong form"),
        (b'{"instances": []}', "instances"),
        (b'{"rows": {"age": [3]}}', "wrong form"),
        (b'{"rows": []}', "no rows"),
        (b'{"rows": [[3]]}', "row 0: it is not an object"),
        (b'{"rows": [{}]}', "row 0, column"),
        (b'{"rows": [{"\\udc00": 1}]}', "surrogate"),
        (b'{"rows": [{"age": ' + b"[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_body_of_the_wrong_form_is_refused(server, body, problem):
    reply = server.ask("/predict", body)
    assert (reply.status, reply.headers["Content-Type"]) == (400, "application/json")
    assert problem in reply.json["error"]


def test_a_wrong_method_path_encoding_or_id_is_refused_in_json(server, rows):
    reply = server.ask("/predict")
    assert (reply.status, reply.headers["Allow"]) == (405, "POST")
    assert reply.json == {"error": "/predict does not take GET; use POST"}
    assert "/predict" in server.ask("/score", {"rows": rows[:1]}).json["error"]
    assert server.ask("/predict", b"x", {"Content-Encoding": "gzip"}).status == 415
    assert server.ask("/predict", {"rows": rows[:1]}, {"X-Request-Id": "x" * 201}).status == 400


_scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters()) | st.just(10**400)
_cells = st.recursive(_scalars, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=4)
_names = st.sampled_from(["age", "visits per week", "plan", "region", "joined", "decade", "plans_price"]) | st.text()


@settings(max_examples=200)
@given(changes=st.lists(st.dictionaries(_names, _cells, max_size=2), min_size=1, max_size=3))
def test_any_rows_get_predictions_or_a_refusal(server, rows, changes):
    reply = server.ask("/predict", {"rows": [rows[0] | change for change in changes]})
    assert reply.status in (200, 400), server.output
    if reply.status == 200:
        assert len(reply.json["predictions"]) == len(changes)
    else:
        assert reply.json["row"] < len(changes)


def test_metrics_count_requests_rows_errors_and_surprises(server, rows):
    def counts():
        return [
            server.metric("requests_total", protocol="predict", version="2", status="200"),
            server.metric("requests_total", protocol="predict", version="2", status="400"),
            server.metric("request_seconds_count", protocol="predict", version="2"),
            server.metric("rows_total", version="2"),
            server.metric("unknown_categories_total", version="2", column="plan"),
            server.metric("unmatched_rows_total", version="2", join="plans"),
        ]

    before = counts()
    server.predict([rows[0] | {"plan": plan} for plan in ("basic", "gold", "gold")])
    server.ask("/predict", b"{")
    assert [after - earlier for earlier, after in zip(before, counts(), strict=True)] == [1, 1, 1, 3, 2, 2]
    assert server.metric("version_share", version="2") == 1


def test_each_version_tells_of_its_first_unknown_category_and_unmatched_row(two_nights, rows, tmp_path):
    known = rows[0] | {"plan": "basic"}
    unknown = rows[0] | {"plan": "gold"}
    with our_server(tmp_path, two_nights.models, "--canary", "0.5") as server:
        server.predict([known], {"X-Request-Id": "known"})
        first_requests = {}
        for customer in range(20):
            request_id = f"order-{customer}"
            reply = server.predict([unknown], {"X-Request-Id": request_id, "Shardline-Routing-Key": str(customer)})
            first_requests.setdefault(reply.version, request_id)

    assert sorted(first_requests) == ["1", "2"]
    assert server.output.count("further ones are only counted") == 4
    for version, request_id in first_requests.items():
        request = f"note: request {request_id!r} has a"
        assert f"{request} value of 'plan' that version {version} does not know" in server.output
        assert f"{request} row for which version {version} finds no match in 'plans'" in server.output
    assert "gold" not in server.output


def test_no_label_comes_from_a_request(server, rows):
    server.ask("/v2/models/made-up/versions/made-up/infer", b"{}")
    server.ask("/made-up")
    server.predict([rows[0] | {"made-up": 1, "plan": "made-up"}])
    assert b"made-up" not in server.ask("/metrics").body
