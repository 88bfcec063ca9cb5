"""Rendering what monitor found."""

from shardline.monitoring.findings import Findings
from shardline.report.page import templates
from shardline.store.verdict import WORST_FIRST
from shardline.version import __version__

_MOST_COLUMNS = 300


def render(findings: Findings) -> bytes:
    checks = [(topic, check) for topic, checks in findings.checks.items() for check in checks]
    checks.sort(key=lambda pair: WORST_FIRST.index(pair[1].status))
    template = templates().get_template("monitoring.html")
    page = template.render(
        findings=findings, checks=checks, columns=findings.columns[:_MOST_COLUMNS], version=__version__
    )
    return page.encode(errors="replace")
