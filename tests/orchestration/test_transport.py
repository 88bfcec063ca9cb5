"""The pipeline on its way to a step, and the result on its way back."""

import json
from datetime import UTC, datetime, timedelta

import fsspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import cli
from support.data import churn_pipeline

import shardline
from shardline.orchestration import transport, window

BASE = {"name": "churn", "source": "s3://data/a.csv", "label": "churned"}


@given(st.text(st.sampled_from("$({}\\\"'\x7f\x85\n😀a")))
def test_any_text_survives_packing_and_shows_nothing_to_expand(text):
    packed = transport.packed(shardline.load(BASE | {"params": {"note": text}}))
    assert "$" not in packed
    assert "{{" not in packed
    assert transport.unpacked(packed).params["note"] == text


def test_a_step_reads_its_pipeline_from_a_uri_and_writes_its_result(s3, tmp_path):
    fsspec.filesystem("s3").pipe_file(
        f"{s3}/pipeline.json", shardline.load(churn_pipeline(tmp_path, 50)).portable().encode()
    )
    cli.shardline("step", "ingest", f"{s3}/pipeline.json", "--result", result := tmp_path / "result.json")
    assert sum(json.loads(result.read_text())["rows"].values()) == 50
    cli.shardline("step", "ingest", f"{s3}/absent.json", "--result", result, status=2)
    assert "cannot read the pipeline file" in json.loads(result.read_text())["error"]


def test_a_long_error_fits_a_termination_message():
    encoded = transport.encode_result(shardline.InputError("\x01" * 10_000))
    assert len(encoded) <= 4096
    assert transport.decode_result(encoded.decode())["error"].startswith("\x01")


@pytest.mark.parametrize(
    ("default", "hours", "start"),
    [
        ("2020-01-01", 24, "2026-03-01"),
        ("2020-01-01", 6, "2026-03-01T20:00:00+00:00"),
        ("2020-01-01T00:00:00Z", 24, "2026-03-01T02:00:00+00:00"),
    ],
)
def test_a_window_is_in_dates_only_where_its_default_is_one_and_no_rows_would_be_lost(default, hours, start):
    pipeline, end = shardline.load(BASE | {"params": {"start": default}}), datetime(2026, 3, 2, 2, tzinfo=UTC)
    assert window.params(pipeline, end - timedelta(hours=hours), end) == {"start": start}


@pytest.mark.parametrize("reasons", [10, 1000])
def test_a_long_refusal_keeps_its_advice(reasons):
    advice = "If the change is real, run once with --set gates.accept=all"
    refusal = "validate said no:\n" + f"  - 'größe' has drifted{' far' * 20}\n" * reasons + advice
    encoded = transport.encode_result(shardline.GateError(refusal))
    error = transport.decode_result(encoded.decode())["error"]
    assert len(encoded) <= 4096
    assert error.startswith("validate said no:")
    assert error.endswith(advice)
    assert (error == refusal) == (reasons == 10)
