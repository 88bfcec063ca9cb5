"""The published version as what a night is compared with: damaged, overtaken, or no longer suited to the data."""

import json
from pathlib import Path

import numpy as np
import pytest
from support.cli import shardline as cli
from support.data import replaced
from support.nightly import new_job, tonight

import shardline


def cut_short(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


@pytest.mark.parametrize(
    ("name", "harm"),
    [
        ("model.onnx", cut_short),
        pytest.param("model.onnx", Path.unlink, marks=pytest.mark.slow),
        pytest.param("model.json", cut_short, marks=pytest.mark.slow),
        pytest.param("profile.json", Path.unlink, marks=pytest.mark.slow),
    ],
)
def test_a_file_that_the_gates_need_is_named_in_one_line_with_a_way_on(served, name, harm):
    harm(served.models / "2" / name)
    (line,) = str(served.refusal(tonight(6))).splitlines()
    assert f"{served.models / '2' / name} is damaged or gone" in line
    assert line.endswith("--set gates.accept=model")
    run = served.run(gates__accept="all")
    assert run.published.endswith("/3")
    assert any("cannot be compared with" in text for step in run.steps.values() for text in step.manifest.concerns)


@pytest.mark.slow
def test_a_restored_file_ends_the_refusal_and_a_damaged_version_is_not_rolled_back_to(served):
    model = served.models / "2/model.onnx"
    whole = model.read_bytes()
    cut_short(model)
    served.refusal(tonight(6))
    model.write_bytes(whole)
    assert served.run().published.endswith("/3")
    cut_short(model)
    assert "2/model.onnx is damaged or gone; choose another with --to" in cli("rollback", served.file, status=2).stderr
    assert shardline.rollback(served.file, to=1).restores == 1


def test_other_damage_is_a_warning_and_a_rerun_mends_its_own_version(served):
    for name in ("2/metrics.json", "2/version.json", "_shardline/1.json"):
        cut_short(served.models / name)
    run = served.run(tonight(6))
    (concern,) = run.steps["evaluate"].manifest.concerns
    assert concern == "version 2 has files that changed or went since it was published: metrics.json"

    model = Path(run.published, "model.onnx")
    whole = model.read_bytes()
    cut_short(model)
    assert served.run().published == run.published
    assert model.read_bytes() == (served.models / "_shardline/kserve/3/churn/3/model.onnx").read_bytes() == whole


@pytest.mark.slow
def test_publish_refuses_a_verdict_on_another_model_or_beside_an_earlier_version(served):
    def judged(seed):
        steps = served.run(tonight(seed), until="evaluate").steps
        return {name: steps[name].uri for name in ("validate", "export", "evaluate")}

    first = judged(6)
    second = judged(7)
    for gate, subject in (("evaluate", "export"), ("validate", "ingest")):
        with pytest.raises(shardline.InputError, match=f"is the verdict on another {subject}"):
            shardline.step("publish", served.file, inputs=first | {gate: second[gate]})
    shardline.step("publish", served.file, inputs=first)
    with pytest.raises(shardline.GateError, match="validate and evaluate did not compare with version 3"):
        shardline.step("publish", served.file, inputs=second)
    assert served.numbers() == [1, 2, 3]
    assert served.run().published.endswith("/4")
    assert served.run(train__seed=1).published.endswith("/5")


@pytest.mark.slow
def test_swapped_columns_stop_the_night_and_the_published_models_fall_is_told(tmp_path):
    def with_twin(seed):
        table = tonight(seed)
        return table.append_column("twin", [np.random.default_rng(seed).permutation(table["visits per week"])])

    job = new_job(tmp_path)
    job.run(with_twin(1))
    table = with_twin(2)
    swapped = replaced(
        replaced(table, "twin", table["visits per week"].to_numpy()), "visits per week", table["twin"].to_numpy()
    )
    assert str(job.refusal(swapped)).endswith("--set 'gates.accept=visits per week,twin'")
    assert str(job.refusal(gates__accept="twin")).endswith("--set 'gates.accept=twin,visits per week'")
    run = job.run(gates__accept="visits per week,twin")
    then = json.loads((job.models / "1/metrics.json").read_text())["metrics"]["auc"]
    (concern,) = run.steps["evaluate"].manifest.concerns
    assert concern.startswith(f"version 1's auc went from {then:.4f} on its own test rows to 0.")
