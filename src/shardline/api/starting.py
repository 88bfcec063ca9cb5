"""Writing a first pipeline file for a source."""

import os
import re
from pathlib import Path

from shardline import installation, progress
from shardline.api import frames, notebook
from shardline.api.arguments import Location, absolute_location, as_uri
from shardline.api.frames import Source
from shardline.api.pipelines import load
from shardline.compute.process import call_isolated_if
from shardline.errors import InputError
from shardline.spec import urls
from shardline.spec.loading import Overrides
from shardline.spec.pipeline import DEFAULT_ROOT, LONGEST_NAME
from shardline.store import failures


@notebook.showing_progress("init")
@failures.explained()
def init(
    source: Source, label: str, output: Location = "pipeline.yaml", *, set: Overrides = {}, force: bool = False
) -> Path:
    """Read a source through, and write a pipeline file with the schema and features that it found.

    A data frame is saved in the root beside that file, which then names the copy.
    """
    installation.require_full("init")
    from shardline.steps.proposal import propose

    path = Path(output)
    folder = path.absolute().parent
    if path.exists() and not force:
        raise InputError(f"{path} exists; name another file with -o, or replace it with --force")

    is_frame = frames.is_frame(source)
    given, set = frames.saved([{"source": source}, set], str(folder / DEFAULT_ROOT))
    location = given["source"]
    uri = as_uri(location)
    public_uri = urls.without_secrets(uri)
    name = _plain_name(str(label) if is_frame else _stem(public_uri, table=str(set.get("source.table", ""))))
    pipeline = load({"name": name, "source": uri, "label": label}, set=set)
    for option in pipeline.beam.typed_secrets():
        raise InputError(f"beam.options.{option} is a secret, which is never written down; set it to {{env: VARIABLE}}")

    was_relative_path = os.path.isabs(uri) and not os.path.isabs(location)
    written_uri = os.path.relpath(uri, folder) if was_relative_path or is_frame else public_uri
    needs_tensorflow = pipeline.features.module is not None
    proposal = call_isolated_if(needs_tensorflow, propose, pipeline, written_uri, folder)

    watcher = progress.watcher()
    if is_frame:
        watcher.notice(f"the frame is saved as {written_uri}, which {path.name} names as its source")
    for notice in proposal.notices:
        watcher.notice(notice)
    if uri != absolute_location(location) or pipeline.files_with_typed_secrets():
        watcher.notice(f"the file holds no secret from a URL; a run takes the whole URL from ${urls.URLS_VARIABLE}")
    for warning in proposal.warnings:
        watcher.warning(warning)
    folder.mkdir(parents=True, exist_ok=True)
    path.write_text(proposal.text, encoding="utf-8")
    return path


def _stem(uri: str, table: str) -> str:
    """The name of a source's table without the schema, or else that of its file without the extension."""
    table_name = table.rpartition(".")[2]
    path = uri.partition("?")[0].rstrip("/")
    file_name = path.rpartition("/")[2]
    return table_name or file_name.partition(".")[0]


def _plain_name(stem: str) -> str:
    """A name that a pipeline may have."""
    name = re.sub(r"[^A-Za-z0-9_]+", "-", stem).strip("-_")
    return name[:LONGEST_NAME] or "model"
