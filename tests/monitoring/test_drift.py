import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pytest
from scipy.stats import ks_2samp
from support import cli
from support.data import customers, read_split, replaced, write_csv

import shardline

SAMPLES = sorted((Path(__file__).parents[1] / "compatibility/samples").iterdir())


def unlabelled(rows=1000, seed=1):
    return customers(rows, seed).drop_columns("churned")


def in_months(table):
    return replaced(table, "age", pc.multiply(table["age"], 12))


def with_new_plan(table, share):
    return replaced(table, "plan", pc.if_else(np.arange(len(table)) < share * len(table), "gold", table["plan"]))


def test_only_what_the_model_takes_is_judged_and_by_the_limits_of_its_own_gates(monitor):
    table = unlabelled()
    table = replaced(table, "spend", pc.multiply(table["spend"], 100))
    table = replaced(table, "region", [3] * len(table))
    table = replaced(table, "joined", pa.array([1_750_000_000] * len(table), pa.timestamp("s")))
    findings = monitor(table)
    assert (findings.verdict, findings.reasons, findings.version) == ("no drift", [], 1)
    assert findings.not_compared == ["the metrics: the rows have no 'churned'"]
    assert monitor(table, set={"gates.columns.region.max_drift": 0.2}).drifted_columns == ["region"]


def test_the_drift_of_an_input_and_of_the_predictions_is_scipys(churn, monitor, tmp_path):
    _, run = churn
    table = unlabelled()
    table = replaced(table, "age", pc.add(table["age"], 25))
    findings = monitor(table)
    assert findings.drifted_columns == ["age"]
    assert "the predicted probability of yes has drifted" in findings.reasons[-1]

    ages = [rows["age"].drop_null().to_numpy() for rows in (table, customers(6000))]
    assert findings.columns[0].drift == pytest.approx(ks_2samp(*ages).statistic, abs=0.03)
    held_out = read_split(run.steps["ingest"].uri, "test")
    predicted = [shardline.predict(run, rows)["probabilities"].to_pylist() for rows in (table, held_out)]
    expected = ks_2samp(*(np.array(rows)[:, 1] for rows in predicted)).statistic
    assert findings.predictions[0].drift == pytest.approx(expected, abs=0.03)


def test_a_missing_column_and_a_few_new_categories_are_drift(monitor):
    findings = monitor(with_new_plan(unlabelled(), 0.08).drop_columns("visits per week"))
    assert findings.drifted_columns == ["visits per week", "plan"]
    assert findings.reasons[0] == "'visits per week' is missing from the source"
    assert "does not know in 8% of its values, up from 0%: 'gold'" in findings.reasons[1]


def test_a_category_that_the_model_reads_in_another_spelling_is_no_drift(monitor):
    table = unlabelled()
    assert not monitor(replaced(table, "plan", pc.utf8_normalize(table["plan"], "NFD"))).drifted


def with_words_for_ages(count):
    table = unlabelled()
    return replaced(table, "age", ["forty"] * count + table["age"][count:].cast("string").to_pylist())


@pytest.mark.parametrize(("count", "share"), [(300, "30.0%"), (1000, "100%")])
def test_many_rows_that_cannot_be_read_are_drift(monitor, count, share):
    (reason,) = monitor(with_words_for_ages(count)).reasons
    assert reason.startswith(f"{share} of the rows could not be read (`max_missing_rise` is 0.1)")
    assert "the frame, row 1: column 'age' has 'forty'" in reason


def test_a_few_rows_that_cannot_be_read_are_a_warning_unless_they_are_forbidden(monitor):
    findings = monitor(with_words_for_ages(3))
    assert (findings.verdict, findings.rows) == ("no drift", 997)
    assert "column 'age' has 'forty'" in findings.warnings[-1]
    with pytest.raises(shardline.InputError, match="forty"):
        monitor(with_words_for_ages(3), set={"max_bad_rows": 0})


def test_what_is_accepted_is_no_drift(monitor):
    findings = monitor(in_months(unlabelled()), set={"gates.accept": "age,model"})
    assert not findings.drifted
    assert findings.concerns[0].startswith("accepted: 'age' has drifted")


@pytest.mark.parametrize("rows", [0, 1, 29])
def test_a_tiny_batch_is_not_judged(monitor, rows):
    findings = monitor(in_months(unlabelled()).slice(0, rows))
    assert (findings.drifted, findings.judged, findings.verdict) == (False, False, "too few rows to judge")
    assert "too small to judge" in findings.warnings[0]


def test_a_small_batch_says_what_it_cannot_show(monitor):
    findings = monitor(unlabelled(40))
    assert findings.verdict == "no drift"
    assert "too small" in findings.notices[-1]


def test_an_export_is_compared_as_its_version_is_while_the_root_lasts(churn, monitor):
    table = in_months(customers(500, 1))
    of_export = monitor(table, churn[1].model)
    assert of_export.reasons == monitor(table).reasons
    assert len(of_export.reasons) == 3
    assert (of_export.version, of_export.not_compared) == (None, [])


def without_root(model, folder):
    """A copy of a model that names a root which is not there."""
    shutil.copytree(model, folder)
    described = json.loads((folder / "model.json").read_text())
    described["lineage"]["ingest"]["uri"] = str(folder / "gone")
    (folder / "model.json").write_text(json.dumps(described))
    return folder


def test_a_version_needs_no_root_and_an_export_says_what_it_then_lacks(churn, monitor, tmp_path):
    _, run = churn
    table = with_new_plan(in_months(customers(500, 1)), 0.3)
    of_version = monitor(table, without_root(run.published, tmp_path / "version"))
    assert (len(of_version.reasons), of_version.not_compared) == (4, [])

    export = without_root(run.model, tmp_path / "export")
    of_export = monitor(table, export)
    assert of_export.drifted_columns == ["age", "plan"]
    assert [text.split()[1].strip(":,") for text in of_export.not_compared] == ["predictions", "rows", "metrics"]
    assert monitor(customers(500, 1), export).verdict == "no drift"


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
def test_versions_of_earlier_releases_are_compared_by_what_they_have(sample, monitor):
    rows = pyarrow.csv.read_csv(sample / "rows.csv")
    table = pa.concat_tables([rows] * (1 + 40 // len(rows)))
    findings = monitor(in_months(table), sample / "models/churn/2")
    assert "age" in findings.drifted_columns
    assert findings.not_compared[0].startswith("the predictions: the model stores none of its own")


def test_a_damaged_profile_does_not_pass_for_no_drift(churn, monitor, tmp_path):
    version = shutil.copytree(churn[1].published, tmp_path / "version")
    (version / "profile.json").write_text("{")
    with pytest.raises(shardline.InputError, match=r"profile\.json was not written by Shardline, or is damaged"):
        monitor(unlabelled(), version)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"since": "7d"}, "monitor.since: applies to the request log"),
        ({"key": "customer_id"}, "take both"),
        ({"report": "batch.csv"}, "must end in .html"),
        ({"set": {"gates.columns.aeg.max_drift": 1}}, "did you mean 'age'"),
        ({"set": {"gates.min_rows": 0.5}}, "applies to a training run"),
        ({"set": {"joins.plane.source": "planes.csv"}}, "monitor.joins.plane: in the model, unknown join"),
    ],
)
def test_mistakes_are_refused(monitor, options, message):
    with pytest.raises(shardline.InputError, match=message):
        monitor(unlabelled(), **options)


def test_some_other_table_is_refused(monitor):
    with pytest.raises(shardline.InputError, match="lacks a column that the model needs"):
        monitor(pa.table({"a": [1, 2]}))


def test_the_command_ends_with_3_on_drift_and_still_writes_its_report(churn, tmp_path):
    job, _ = churn
    calm = cli.shardline("monitor", job.models, write_csv(unlabelled(), tmp_path / "calm.csv"), cwd=tmp_path)
    assert calm.stdout.startswith("churn version 1: no drift\n")

    source = write_csv(in_months(unlabelled()), tmp_path / "months.csv")
    drifted = cli.shardline("monitor", job.models, source, "--json", status=3, cwd=tmp_path)
    printed = json.loads(drifted.stdout)
    assert (printed["drifted"], printed["rows"], printed["report"]) == (True, 1000, str(tmp_path / "monitor.html"))
    assert "  - 'age' has drifted" in drifted.stderr
    assert "<title>churn version 1: drifted</title>" in (tmp_path / "monitor.html").read_text()


def test_the_step_succeeds_on_drift_and_is_in_no_run(churn, tmp_path):
    job, _ = churn
    source = write_csv(in_months(unlabelled()), tmp_path / "batch.csv")
    settings = {"monitor": str(source)}
    assert "monitor" not in shardline.run(job.file, until="ingest", set=settings).steps

    result = shardline.step("monitor", job.file, set=settings)
    assert (result.as_json()["drifted"], result.as_json()["drifted_columns"]) == (True, ["age"])
    assert json.loads(Path(result.uri, "monitoring.json").read_text())["format_version"] == 1
    assert "drifted" in Path(result.uri, "report.html").read_text()
    assert shardline.step("monitor", job.file, set=settings).cached

    write_csv(unlabelled(), source)
    alone = {"monitor": {"uri": str(source), "model": str(job.models)}}
    assert not shardline.step("monitor", alone, root=job.folder / ".shardline").as_json()["drifted"]
    with pytest.raises(shardline.InputError, match="has no version to monitor"):
        shardline.step("monitor", job.file, set={**settings, "publish": str(tmp_path / "none")})
