"""Columns and joins that are named like the words of `gates.accept`."""

import pyarrow.compute as pc
import pytest
from support.data import customers, replaced, write_csv
from support.nightly import new_job

import shardline
from shardline.spec.gates import GateSettings

WORDS = ["model", "rows", "all"]


def cars(seed, rows=2000, shift=0):
    table = customers(rows, seed)
    table = replaced(table, "age", pc.add(table["age"], shift))
    table = replaced(table, "region", pc.add(table["region"], shift))
    table = replaced(table, "visits per week", pc.add(table["visits per week"], shift))
    return table.rename_columns({"age": "model", "region": "rows", "visits per week": "all"})


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    job = new_job(tmp_path_factory.mktemp("cars"), train={"model": "gbdt"})
    job.run(cars(1))
    return job


def test_the_advice_accepts_the_columns_and_nothing_else(job):
    names = "columns.model,columns.all,columns.rows"
    assert str(job.refusal(cars(2, shift=3000))).endswith(f"--set gates.accept={names}")
    job.run(until="validate", gates__accept=names)

    refusal = job.refusal(cars(2, rows=1000, shift=3000), gates__accept=names)
    assert str(refusal).endswith(f"--set gates.accept={names},rows")
    assert not GateSettings(accept=names).accepts("model")


def test_the_bare_words_still_accept_the_columns(job):
    write_csv(cars(2, shift=3000), job.folder / "customers.csv")
    refusal = job.refusal(gates__accept="model,rows")
    assert "'all' has drifted" in str(refusal)
    assert "'model'" not in str(refusal)
    assert "'rows'" not in str(refusal)
    job.run(until="validate", gates__accept="all")


def test_monitor_names_them_as_the_gates_take_them(job):
    table = cars(2, shift=3000).drop_columns("churned")
    findings = shardline.monitor(job.models, table, report=None)
    assert sorted(findings.drifted_columns) == sorted(f"columns.{word}" for word in WORDS)
    assert {column.name for column in findings.columns if column.status == "failed"} == set(WORDS)

    accepted = shardline.monitor(job.models, table, report=None, set={"gates.accept": findings.drifted_columns})
    assert accepted.drifted_columns == []
