"""The summary that `shardline monitor` prints."""

from typing import TYPE_CHECKING

from rich.console import Console
from rich.text import Text

from shardline.cli.terminal import print_section, short, warning_lines
from shardline.wording import counted, figure

if TYPE_CHECKING:
    from shardline.monitoring.findings import Findings


def print_findings(findings: "Findings", out: Console) -> None:
    colour = "red" if findings.drifted else "green" if findings.judged else "yellow"
    out.print(Text.assemble((findings.title, "bold"), ": ", (findings.verdict, f"bold {colour}")))
    for line in warning_lines(findings.reasons):
        out.print(f"  - {line}")
    out.print()
    print_section(out, "Rows", _rows(findings))
    print_section(out, "Drift", _largest_drifts(findings))
    print_section(out, "Labels", _labels(findings))
    print_section(out, "Skipped", [short(text) for text in findings.not_compared])
    print_section(out, "Notes", warning_lines(findings.notices))
    print_section(out, "Warnings", warning_lines(findings.concerns))
    print_section(out, "Report", [short(findings.report)] if findings.report else [])


def _rows(findings: "Findings") -> list[str]:
    dropped = "".join(f", {count:,} {cause}" for cause, count in findings.dropped.items() if count)
    return [f"{findings.rows:,} scored{dropped}"]


def _largest_drifts(findings: "Findings") -> list[str]:
    """The input and the prediction that came nearest to their limits, or went furthest over them."""
    lines = []
    for noun, columns in (("input", findings.columns), ("prediction", findings.predictions)):
        measured = [column for column in columns if column.drift is not None]
        if measured:
            worst = max(measured, key=lambda column: (column.drift or 0) - (column.limit or 0))
            figures = f"{worst.drift:.2f} in {worst.name!r}, whose limit is {worst.limit:.2f}"
            lines.append(f"{counted(len(measured), noun)}: {figures}")
    return lines


def _labels(findings: "Findings") -> list[str]:
    performance = findings.performance
    if performance is None:
        return []
    counts = [f"{count:,} {cause.replace('_', ' ')}" for cause, count in performance.dropped.items() if count]
    name = performance.metric
    measured = f"{name} {figure(performance.metrics[name])}"
    if performance.interval:
        measured += " ({} to {})".format(*map(figure, performance.interval))
    if name in performance.held_out:
        measured += f"; {figure(performance.held_out[name])} when it was tested"
    return [", ".join([f"{performance.rows:,} measured", *counts]), measured]
