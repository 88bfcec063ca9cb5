"""Whole nights: what is published, what is refused, and what a rerun or a rollback does."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.cli import shardline as cli
from support.data import read_split, replaced, write_csv
from support.nightly import new_job, tonight

import shardline


def test_only_the_good_nights_publish_and_a_rollback_restores_night_2(five_nights, tmp_path):
    job, nights = five_nights
    assert [Path(nights[n].published).name for n in (0, 1, 4)] == ["1", "2", "3"]
    assert job.numbers() == [1, 2, 3]
    assert "'age' was int64 and is now string" in str(nights[2])
    assert "not clearly better than a constant's 0.5000" in str(nights[3])

    shutil.copytree(job.folder / "models", tmp_path / "models")
    copy, rows = new_job(tmp_path), write_csv(tonight(9, 200), tmp_path / "rows.csv")

    def predictions(model, name):
        return pq.read_table(shardline.predict(model, rows, tmp_path / f"{name}.parquet").uri)

    second = predictions(nights[1].model, "second")
    assert predictions(copy.models, "fifth") != second
    assert "Serving version 4, a copy of version 2" in cli("rollback", copy.file).stdout
    assert predictions(copy.models, "restored") == second
    assert "specific { versions: 4 }" in (copy.models / "config.pbtxt").read_text()
    listed = [
        line.split()[0] + " " + line[38:].split("/")[0].strip()
        for line in cli("versions", copy.file).stdout.splitlines()
    ]
    assert listed[1:] == ["4 serving, restores 2", "3 rolled back", "2 ", "1 "]
    assert shardline.rollback(copy.file).restores == 1
    with pytest.raises(shardline.InputError, match="no earlier model to go back to"):
        shardline.rollback(copy.file)
    assert shardline.rollback(copy.file, to=3).restores == 3


def test_the_commands_tell_what_happened(five_nights):
    job, nights = five_nights
    runs = json.loads(cli("runs", job.file, "--json").stdout)["runs"][::-1]
    said = ["published version 1", "published version 2", "validate said no", "evaluate said no", "published version 3"]
    assert [run["outcome"] for run in runs] == said
    assert [run["report"] for run in runs] == [night.report for night in nights]

    lineage = shardline.lineage(job.models / "2")
    assert {name: step["uri"] for name, step in lineage["steps"].items()} == {
        name: step.uri for name, step in nights[1].steps.items() if name != "publish"
    }
    assert read_split(lineage["steps"]["ingest"]["uri"], "train")["customer_id"][0].as_py().startswith("c2-")
    printed = cli("lineage", job.models).stdout
    assert "churn, version 3" in printed
    assert str(job.folder / "customers.csv") in printed


def test_a_rerun_does_nothing_and_never_undoes_a_rollback(served):
    first = served.run(tonight(6))
    again = served.run()
    assert all(step.cached for step in again.steps.values())
    assert again.published == first.published
    assert shardline.rollback(served.file).number == 4
    assert "version 4 rolled this model back" in str(served.refusal())
    assert served.run(gates__accept="model").published.endswith("/5")
    shutil.rmtree(served.folder / "models")
    assert served.run().published.endswith("/1")


CHANGES = {
    "'region' is missing": lambda table: table.drop_columns("region"),
    "'joined' was timestamp": lambda table: replaced(table, "joined", np.arange(len(table))),
    "'age' has no value in 100% of rows": lambda table: replaced(table, "age", pa.nulls(len(table), pa.int64())),
    "'plan' has no value in 3": lambda table: replaced(table, "plan", [None] * 1000 + table["plan"].to_pylist()[1000:]),
    "1,500 rows, 50% of": lambda table: table[:1500],
    "'visits per week' has drifted": lambda table: replaced(table, "visits per week", table[2].to_numpy() * 7),
    "'BASIC' went from 0% to 2": lambda table: replaced(
        table, "plan", [p and p.replace("basic", "BASIC") for p in table["plan"].to_pylist()]
    ),
    "'churned' has drifted": lambda table: replaced(table, "churned", ["yes"] * 30 + ["no"] * (len(table) - 30)),
}


@pytest.mark.parametrize("complaint", CHANGES)
def test_changed_data_stops_the_run_and_names_the_column(served, complaint):
    refusal = served.refusal(CHANGES[complaint](tonight(6)))
    assert complaint in str(refusal)
    assert str(refusal).count("\n  - ") == 1
    assert Path(refusal.report).exists()
    assert not (served.folder / ".shardline/transform").exists()


@pytest.mark.slow
def test_an_accepted_change_does_not_block_the_next_night(served):
    def older(seed):
        return replaced(tonight(seed), "age", [age and age + 40 for age in tonight(seed)["age"].to_pylist()])

    write_csv(older(6), served.folder / "customers.csv")
    stopped = cli("run", served.file, status=3).stderr
    assert "--set gates.accept=age" in stopped
    assert "report.html" in stopped
    assert "'age' has drifted" in str(served.refusal(gates__accept="region,rows"))
    accepted = served.run(gates__accept="age")
    assert any(text.startswith("accepted: 'age'") for text in accepted.steps["validate"].as_json()["notices"])
    assert served.run(older(7)).published.endswith("/4")


def test_limits_exclusions_and_warnings_only(served):
    changed = replaced(replaced(tonight(6), "region", [9] * 3000), "spend", [0] * 3000)

    def statuses(**settings):
        checks = served.run(changed, until="validate", **settings).steps["validate"].manifest.checks
        return {check.subject: check.status for check in checks}

    expected = {"rows": "passed", "spend": "warning", "customer_id": "warning"}
    assert statuses(gates__columns={"region": {"max_drift": 1}}) == expected
    assert statuses(gates__enforce=False) == expected | {"region": "warning"}


@pytest.mark.parametrize("pinned", [True, False])
def test_a_column_that_the_file_names_is_refused_with_status_3_too(served, pinned):
    named = {"source__types": {"age": "int"}} if pinned else {"features__columns": {"age": ["zscore"]}}
    retyped = replaced(tonight(6), "age", ["old"] * 3000)
    assert "'age' was int" in str(refusal := served.refusal(retyped, **named))
    assert "ingest said no" in Path(refusal.report).read_text()
    assert "'age' is missing" in str(served.refusal(tonight(6).drop_columns("age"), **named))
    with pytest.raises(shardline.InputError, match="did you mean 'age'"):
        served.run(tonight(6), features__columns={"agee": ["zscore"]})


@pytest.mark.slow
def test_a_worse_model_and_a_missed_threshold_are_refused(served):
    blind = {"features__exclude": ["tier", "spend", "age"]}
    refusal = served.refusal(tonight(6), **blind)
    assert "is worse than version 2's" in str(refusal)
    judged = {"validate": served.run(until="validate", **blind).steps["validate"].uri, "evaluate": refusal.uri}
    judged["export"] = served.run(until="export", **blind).model
    with pytest.raises(shardline.GateError, match="evaluate said no"):
        shardline.step("publish", served.file, inputs=judged)
    strict = served.refusal(gates__accept="all", gates__thresholds={"auc": 0.5, "log_loss": 0.001}, **blind)
    assert "must be at most 0.001" in str(strict)
    assert "auc is" not in str(strict)
    assert served.numbers() == [1, 2]
    accepted = served.run(gates__accept="model", **blind).steps["publish"]
    assert accepted.manifest.notices == ["clients of version 2 must change the inputs age"]


def test_the_published_model_is_compared_only_on_rows_that_it_never_saw(served, five_nights):
    second = five_nights[1][1].steps["ingest"].uri
    seen = {name for split in ("train", "validation") for name in read_split(second, split)["customer_id"].to_pylist()}
    run = served.run(tonight(2), until="evaluate", split={"train": 0.6, "test": 0.3})
    test = read_split(run.steps["ingest"].uri, "test")["customer_id"].to_pylist()
    compared = run.steps["evaluate"].manifest.details["published"]["rows"]
    assert 0 < compared == len(set(test) - seen) < len(test) / 2


@pytest.mark.slow
@pytest.mark.parametrize(("param", "publish"), [("end", {}), ("until", {"end_param": "until"})])
def test_a_backfill_replaces_a_newer_model_only_when_told_to(tmp_path, param, publish):
    last, earlier = "2026-03-01", "2026-03-01T01:00:00+02:00"  # As text, they sort the other way.
    problem = f"this model's data ends at {earlier}, before that of version 1 ({last})"
    job = new_job(tmp_path, params={param: last}, gates={"tolerance": 1}, publish={"uri": "models", **publish})
    backfill = {f"params__{param}": earlier}
    job.run(tonight(1, rows=600))
    with pytest.raises(shardline.GateError, match=re.escape(f"publish said no: {problem}")):
        job.run(tonight(2, rows=600), **backfill)
    assert [version.number for version in shardline.versions(job.file)] == [1]
    published = job.run(gates__accept="model", **backfill).steps["publish"].manifest
    assert (published.details["version"], published.notices) == (2, [problem])


@pytest.mark.slow
def test_an_earlier_night_does_not_overtake_one_that_is_being_published(tmp_path):
    job = new_job(tmp_path, params={"end": "2026-03-02"})
    version = Path(job.run(tonight(1, rows=600)).published)
    (version / "version.json").unlink()  # As it is until its publisher is done.
    refusal = job.refusal(tonight(2, rows=600), params__end="2026-03-01")
    assert "this model's data ends at 2026-03-01, before that of version 1 (2026-03-02)" in str(refusal)
    assert job.run(tonight(3, rows=600), params__end="2026-03-03").published.endswith("/2")


@pytest.mark.slow
def test_a_night_on_an_object_store(tmp_path, bucket):
    job = new_job(tmp_path, root=f"{bucket}/root", publish=f"{bucket}/models")
    assert [job.run(tonight(seed)).published for seed in (1, 2)] == [f"{bucket}/models/churn/{n}" for n in (1, 2)]
    assert shardline.rollback(job.file).restores == 1
    assert [run.outcome for run in shardline.runs(job.file)] == ["published version 2", "published version 1"]
    assert shardline.predict(f"{bucket}/models/churn", tmp_path / "customers.csv", tmp_path / "out.csv").rows == 3000
    removed = shardline.clean(job.file, keep_versions=1, delete=True)
    assert [item.uri for item in removed] == [f"{bucket}/models/churn/{n}" for n in (1, 2)]
    assert [version.number for version in shardline.versions(job.file)] == [3]
