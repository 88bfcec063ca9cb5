"""Comparing new rows with a model's own, with no pipeline file."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from shardline import installation
from shardline.api import frames, notebook
from shardline.api.arguments import Location, ModelLike, as_uri, model_uri
from shardline.api.batch_settings import batch_document, beam_settings
from shardline.api.frames import Source, TemporaryFiles
from shardline.errors import InputError
from shardline.spec import loading
from shardline.spec.gates import GateSettings
from shardline.spec.loading import Overrides
from shardline.spec.monitor import MonitorSettings
from shardline.spec.params import Param
from shardline.store import failures

if TYPE_CHECKING:
    from shardline.monitoring.findings import Findings

DEFAULT_REPORT = "monitor.html"


@notebook.showing_progress("monitor")
@failures.explained()
def monitor(
    model: ModelLike,
    source: Source,
    *,
    labels: Source | None = None,
    key: str | Sequence[str] = (),
    since: str | None = None,
    until: str | None = None,
    report: Location | None = DEFAULT_REPORT,
    set: Overrides = {},
    params: Mapping[str, Param] = {},
    beam: Mapping[str, Any] = {},
) -> "Findings":
    """Compare a source's rows and their predictions with a model's own, and score it on those that have a label.

    Drift raises nothing: the result's `drifted` and `reasons` tell of it. `labels` is a second source, whose rows are
    matched by `key`. `since` and `until` choose a part of a request log. With `report=None` no HTML is written. `set`
    is as for `predict`, and also takes `gates.KEY`, `labels.source.KEY` and `max_prediction_drift`.
    """
    installation.require_full("monitor")
    from shardline.steps import monitor_command

    if (labels is None) != (not key):
        raise InputError("labels from a second source take both `--labels URI` and `--key COLUMN`")
    folder = model_uri(model)
    report_uri = None if report is None else as_uri(report)
    sources = {"source": source, "labels.source": labels}
    runner = beam_settings(beam, is_in_memory=frames.are_in({**sources, **set}))
    with frames.temporary_files() as temporary:
        located = temporary.saved(sources)
        section: dict[str, Any] = {"uri": as_uri(located["source"]), "since": since, "until": until}
        if labels is not None:
            section["labels"] = {"source": {"uri": as_uri(located["labels.source"])}, "key": key}
        settings, gates = _settings(section, temporary.saved(set))
        findings = _reworded(monitor_command.run(folder, settings, gates, params, runner, report_uri), temporary)
    return monitor_command.write_report(findings, report_uri) if report_uri else findings


def _reworded(findings: "Findings", temporary: TemporaryFiles) -> "Findings":
    checks = {
        topic: [check.model_copy(update={"text": temporary.reworded(check.text)}) for check in its_checks]
        for topic, its_checks in findings.checks.items()
    }
    reworded = {
        "source": temporary.reworded(findings.source),
        "reasons": temporary.all_reworded(findings.reasons),
        "checks": checks,
        "notices": temporary.all_reworded(findings.notices),
        "warnings": temporary.all_reworded(findings.warnings),
    }
    return findings.model_copy(update=reworded)


def _settings(section: dict[str, Any], overrides: Overrides) -> tuple[MonitorSettings, GateSettings]:
    own_keys = ("joins", "labels", "max_prediction_drift")
    document = batch_document("monitor", section, overrides, own_keys, other_sections=("gates",))
    settings = loading.section(MonitorSettings, document["monitor"])
    gates = loading.section(GateSettings, document.get("gates") or {})
    return settings, gates
