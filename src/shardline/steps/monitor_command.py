"""The `monitor` command: the step's work, ending in a report at a place of the user's choosing."""

from shardline.compute.beam import Beam
from shardline.errors import InputError, SettingError, ShardlineError, unknown
from shardline.export.description import Description
from shardline.export.model import Model
from shardline.monitoring.findings import Findings
from shardline.report.monitoring import render
from shardline.spec.beam import BeamSettings
from shardline.spec.gates import GateSettings
from shardline.spec.monitor import MonitorSettings
from shardline.spec.params import Params
from shardline.steps.delivery import temporary_attempt
from shardline.steps.monitor import Monitoring
from shardline.store import failures, files

_GATES_OF_TRAINING = {"enforce", "min_rows", "metric", "thresholds", "tolerance"}


def run(
    model_uri: str,
    settings: MonitorSettings,
    gates: GateSettings,
    params: Params,
    beam: BeamSettings,
    report: str | None,
) -> Findings:
    if report is None and not beam.is_local:
        raise InputError(f"the workers of {beam.runner} keep their files beside the report; give `report` a URI")
    if report is not None and not report.endswith(".html"):
        raise InputError(f"the report is HTML, so its name must end in .html, unlike {report}")
    model = Model.open(model_uri)
    _check_gates(gates, model.description)
    monitoring = Monitoring(model, settings, gates, params, given_params=params)
    with temporary_attempt(report or "", beam) as attempt:
        findings, _ = monitoring.run(attempt, Beam(beam, attempt.scratch))
    return findings


def write_report(findings: Findings, report: str) -> Findings:
    try:
        with failures.explained():
            files.write(report, render(findings))
    except (ShardlineError, OSError) as error:  # The caller must still learn of drift.
        return findings.model_copy(update={"warnings": [*findings.warnings, f"could not write the report: {error}"]})
    return findings.model_copy(update={"report": report})


def _check_gates(gates: GateSettings, model: Description) -> None:
    """Refuse what would change nothing. A pipeline file may have such keys, since they are also for its runs."""
    idle = sorted(gates.model_fields_set & _GATES_OF_TRAINING)
    if idle:
        raise SettingError(("gates", idle[0]), "applies to a training run, and not to monitor")
    gates.check_joins(model.joins)
    inputs = model.input_columns
    for name in gates.columns:
        if name not in inputs:
            raise SettingError(
                ("gates", "columns", name), f"among the model's inputs, {unknown('column', name, inputs)}"
            )
