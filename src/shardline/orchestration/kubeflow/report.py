"""The page that KFP's UI shows for a step."""

from collections.abc import Mapping
from html import escape
from typing import Any

from shardline.steps.table import Step
from shardline.store.artifact import Artifact

_OWN_REPORT = "report.html"
_STYLE = """
body { font: 14px/1.5 system-ui, sans-serif; margin: 1.5em; color: #222; overflow-wrap: anywhere }
h1 { font-size: 1.3em } h2 { font-size: 1em; margin: 1.4em 0 .3em }
td, th { padding: .1em 2em .1em 0; text-align: left; font-weight: normal } th { color: #666 }
.refusal { color: #b3261e; white-space: pre-wrap }
"""


def page(step: Step, artifact: Artifact | None, refusal: str | None) -> bytes:
    """The step's own report if it wrote one, and else a summary of its manifest."""
    if artifact and any(file.path == _OWN_REPORT for file in artifact.manifest.files):
        return artifact.read(_OWN_REPORT)
    parts = [f"<h1>{escape(step.name)}</h1>"]
    if refusal:
        parts.append(f'<p class="refusal">{escape(refusal)}</p>')
    if artifact:
        manifest = artifact.manifest
        parts += [f"<p>{escape(text)}</p>" for text in (manifest.summary, *manifest.notices)]
        parts += [
            _table("Metrics", manifest.details.get("metrics", {})),
            _table("Baseline", manifest.details.get("baseline", {})),
            _table("Rows", manifest.rows | manifest.dropped),
            _table("Artifact", {"uri": artifact.uri, "made": manifest.created, "seconds": manifest.seconds}),
            _table("Inputs", {name: input.uri for name, input in manifest.inputs.items()}),
        ]
    head = f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{escape(step.name)}</title>'
    return "\n".join([head, f"<style>{_STYLE}</style>", *filter(None, parts), "</html>"]).encode()


def _table(title: str, values: Mapping[str, Any]) -> str:
    rows = "".join(f"<tr><th>{escape(name)}<td>{escape(_text(value))}" for name, value in values.items())
    return rows and f"<h2>{title}</h2><table>{rows}</table>"


def _text(value: Any) -> str:
    if isinstance(value, int | float):
        return f"{round(value, 4):,}"
    return "-" if value is None else str(value)
