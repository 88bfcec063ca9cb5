"""Writing a first pipeline file for a source."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from shardline import installation, progress
from shardline.api.arguments import Location, absolute_location, as_uri
from shardline.api.pipelines import load
from shardline.compute.process import call_isolated_if
from shardline.errors import InputError
from shardline.spec import urls
from shardline.spec.loading import Overrides
from shardline.spec.pipeline import LONGEST_NAME
from shardline.store import failures

if TYPE_CHECKING:
    pass


@failures.explained()
def init(
    source: Location, label: str, output: Location = "pipeline.yaml", *, set: Overrides = {}, force: bool = False
) -> Path:
    """Read a source through, and write a pipeline file with the schema and features that it found."""
    installation.require_full("init")
    from shardline.steps.proposal import propose

    path = Path(output)
    folder = path.absolute().parent
    uri = as_uri(source)
    if path.exists() and not force:
        raise InputError(f"{path} exists; name another file with -o, or replace it with --force")

    public_uri = urls.without_secrets(uri)
    name = _pipeline_name(public_uri, table=str(set.get("source.table", "")))
    pipeline = load({"name": name, "source": uri, "label": label}, set=set)
    for option in pipeline.beam.typed_secrets():
        raise InputError(f"beam.options.{option} is a secret, which is never written down; set it to {{env: VARIABLE}}")

    was_relative_path = os.path.isabs(uri) and not os.path.isabs(source)
    written_uri = os.path.relpath(uri, folder) if was_relative_path else public_uri
    needs_tensorflow = pipeline.features.module is not None
    proposal = call_isolated_if(needs_tensorflow, propose, pipeline, written_uri, folder)

    watcher = progress.watcher()
    for notice in proposal.notices:
        watcher.notice(notice)
    if uri != absolute_location(source) or pipeline.files_with_typed_secrets():
        watcher.notice(f"the file holds no secret from a URL; a run takes the whole URL from ${urls.URLS_VARIABLE}")
    for warning in proposal.warnings:
        watcher.warning(warning)
    folder.mkdir(parents=True, exist_ok=True)
    path.write_text(proposal.text, encoding="utf-8")
    return path


def _pipeline_name(uri: str, table: str) -> str:
    """A name for a new pipeline: that of its table without the schema, or else of its file without the extension."""
    table_name = table.rpartition(".")[2]
    path = uri.partition("?")[0].rstrip("/")
    file_name = path.rpartition("/")[2]
    stem = table_name or file_name.partition(".")[0]
    name = re.sub(r"[^A-Za-z0-9_]+", "-", stem).strip("-_")
    return name[:LONGEST_NAME] or "model"
