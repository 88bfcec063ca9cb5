"""What the command line does, as functions. Each imports the data libraries only when it is called."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shardline import installation, progress
from shardline.compute.process import call_isolated_if
from shardline.errors import InputError
from shardline.orchestration import local
from shardline.orchestration.local import Run
from shardline.orchestration.recording import Recorder
from shardline.spec import loading, urls
from shardline.spec.beam import BeamSettings
from shardline.spec.loading import Overrides, PipelineLike, absolute
from shardline.spec.origin import Origin
from shardline.spec.params import Param
from shardline.spec.pipeline import LONGEST_NAME, Pipeline
from shardline.spec.predict import PredictSettings
from shardline.spec.source import SourceSettings
from shardline.steps.result import StepResult
from shardline.steps.table import step_named
from shardline.store import failures
from shardline.store.repository import model_folder

if TYPE_CHECKING:
    from shardline.export.loading import Trained
    from shardline.steps.delivery import Delivered

Location = str | os.PathLike[str]


def load(
    pipeline: PipelineLike, *, root: Location | None = None, set: Overrides = {}, params: Overrides = {}
) -> Pipeline:
    """Check a pipeline, given as a file or as the mapping that one would hold.

    `set` replaces settings by dotted key, and `params` gives values to the declared parameters. Paths in a file
    are relative to it, and `root` and the paths in a mapping are relative to the working folder.
    """
    return loading.checked(pipeline, _with_root(set, root), params)


def run(
    pipeline: PipelineLike,
    *,
    root: Location | None = None,
    until: str | None = None,
    set: Overrides = {},
    params: Overrides = {},
) -> Run:
    """Run the steps up to and including `until`, or all. Those whose result is in the cache do nothing."""
    return local.run(load(pipeline, root=root, set=set, params=params), until)


def step(
    name: str,
    pipeline: PipelineLike,
    *,
    inputs: Mapping[str, Location] = {},
    root: Location | None = None,
    set: Overrides = {},
    params: Overrides = {},
    run: str | None = None,
    node: str | None = None,
) -> StepResult:
    """Run one step. `inputs` gives the artifact of each step that it reads.

    Steps of one `run` share a report, which lists this one as `node`, or else by the step's name.
    """
    chosen = step_named(name)
    input_uris = {port: as_uri(location) for port, location in inputs.items()}
    checked = loading.checked(pipeline, _with_root(set, root), params, defaults=chosen.defaults)
    recorder = Recorder(checked, run)
    with recorder.reporting():
        result = recorder.execute(chosen, input_uris, node)
    return replace(result, report=recorder.report)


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
    if uri != _absolute(source) or pipeline.files_with_typed_secrets():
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


@failures.explained()
def convert(
    source: Location,
    out: Location,
    *,
    set: Overrides = {},
    params: Mapping[str, Param] = {},
    beam: Mapping[str, Any] = {},
    escape_formulas: bool = False,
) -> "Delivered":
    """Write a source, typed as ingest types it, as one file or as a folder of Parquet.

    `set` takes the keys under `source`, and `beam` those under `beam`. `escape_formulas` puts an apostrophe before
    each cell of a CSV that a spreadsheet would run.
    """
    installation.require_full("convert")
    from shardline.steps import delivery

    settings = loading.section(SourceSettings, {"uri": as_uri(source)}, _below_source(set))
    target = delivery.Target(as_uri(out), escape_formulas)
    return delivery.convert(settings, target, params, loading.section(BeamSettings, {}, beam))


@failures.explained()
def predict(
    model: Location,
    source: Location,
    out: Location,
    *,
    keep: Sequence[str] = (),
    explain: bool = False,
    set: Overrides = {},
    params: Mapping[str, Param] = {},
    beam: Mapping[str, Any] = {},
    escape_formulas: bool = False,
) -> "Delivered":
    """Score a source with an exported model. The predictions come in source order, beside the columns in `keep`.

    `explain` adds each row's contributions by raw column. `set` replaces the source settings that the model recorded,
    and as `joins.NAME.source.KEY` those of a join's table. Any `explain.KEY` in it turns explaining on too. The other
    arguments are as for `convert`.
    """
    installation.require_full("predict")
    from shardline.steps import delivery

    changes: dict[str, Any] = {}
    loading.apply_overrides(changes, _below_source(set), Origin())
    joins = _with_absolute_paths(changes.pop("joins", {}))
    explaining = changes.pop("explain", explain)
    request = {"uri": as_uri(source), "source": changes, "keep": keep, "joins": joins, "explain": explaining}
    settings = loading.section(PredictSettings, request)
    folder = model_folder(as_uri(model))
    target = delivery.Target(as_uri(out), escape_formulas)
    return delivery.predict(folder, settings, target, params, loading.section(BeamSettings, {}, beam))


@failures.explained()
def load_trained(model: Location) -> "Trained":
    """A model in the library that trained it, from an export or a published version. It may run your model's code."""
    installation.require_full("load_trained")
    from shardline.export import loading as trained

    return trained.load_trained(as_uri(model))


def _below_source(overrides: Overrides) -> Overrides:
    """The keys without `source.`, which a user may write since messages name them so."""
    return {key.removeprefix("source."): value for key, value in overrides.items()}


def _with_absolute_paths(joins: Any) -> Any:
    """Changes to the sources of joins, with their paths as a pipeline file in the working folder would have them."""
    document = {"joins": joins}
    loading.expand_short_forms(document)
    loading.make_absolute(document, Path())
    return document["joins"]


def _with_root(overrides: Overrides, root: Location | None) -> Overrides:
    return overrides if root is None else {**overrides, "root": _absolute(root)}


def as_uri(location: Location) -> str:
    """An argument as an absolute path or a URI. A file's URL loses its secrets, which the stores then look up."""
    return urls.hide(_absolute(location))


def _absolute(location: Location) -> str:
    text = os.fspath(location)
    uri = absolute(text)
    if text.endswith("/") and "://" not in text:  # The slash says that it is a folder.
        return uri.rstrip("/") + "/"
    return uri
