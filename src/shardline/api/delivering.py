"""Reading a source and writing rows elsewhere, with no pipeline file."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypedDict, Unpack, overload

from shardline import installation, progress
from shardline.api import frames, notebook
from shardline.api.arguments import Location, ModelLike, as_uri, below_source, model_uri
from shardline.api.batch_settings import batch_document, beam_settings
from shardline.api.frames import Source, TemporaryFiles
from shardline.spec import loading
from shardline.spec.base import as_list
from shardline.spec.beam import BeamSettings
from shardline.spec.loading import Overrides
from shardline.spec.params import Param, Params
from shardline.spec.predict import PredictSettings
from shardline.spec.source import SourceSettings
from shardline.store import failures

if TYPE_CHECKING:
    import pyarrow as pa

    from shardline.steps.delivery import Delivered


class _Options(TypedDict, total=False):
    keep: Sequence[str]
    explain: bool
    set: Overrides
    params: Mapping[str, Param]
    beam: Mapping[str, Any]
    escape_formulas: bool


@notebook.showing_progress("convert")
@failures.explained()
def convert(
    source: Source,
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

    target = delivery.Target(as_uri(out), escape_formulas)
    runner = beam_settings(beam, is_in_memory=frames.is_frame(source))
    with frames.temporary_files() as temporary:
        uri = as_uri(temporary.saved({"source": source})["source"])
        settings = loading.section(SourceSettings, {"uri": uri}, below_source(set))
        return _reworded(delivery.convert(settings, target, params, runner), temporary)


@overload
def predict(model: ModelLike, source: Source, out: Location, **options: Unpack[_Options]) -> "Delivered": ...
@overload
def predict(model: ModelLike, source: Source, out: None = None, **options: Unpack[_Options]) -> Any: ...
@notebook.showing_progress("predict")
@failures.explained()
def predict(
    model: ModelLike,
    source: Source,
    out: Location | None = None,
    *,
    keep: Sequence[str] = (),
    explain: bool = False,
    set: Overrides = {},
    params: Mapping[str, Param] = {},
    beam: Mapping[str, Any] = {},
    escape_formulas: bool = False,
) -> Any:
    """Score a source with an exported model. The predictions come in source order, beside the columns in `keep`.

    Without `out` they are returned. A frame gives a frame of its library with a row for each of its own, in which a
    row that was filtered or rejected has missing values. Any other source gives an Arrow table of the scored rows.

    `explain` adds each row's contributions by raw column. `set` replaces the source settings that the model recorded,
    and as `joins.NAME.source.KEY` those of a join's table. Any `explain.KEY` in it turns explaining on too. The other
    arguments are as for `convert`.
    """
    installation.require_full("predict")
    from shardline.steps import delivery

    folder = model_uri(model)
    runner = beam_settings(beam, is_in_memory=out is None or frames.are_in({"source": source, **set}))
    with frames.temporary_files() as temporary:
        changes = temporary.saved(set)
        if out is None and frames.is_frame(source):
            request = _request(frames.UNSAVED, keep, explain, changes)
            return _predict_frame(folder, source, request, params, runner, temporary)
        request = _request(temporary.saved({"source": source})["source"], keep, explain, changes)
        if out is None:
            return _predict_table(folder, request, params, runner, temporary)
        target = delivery.Target(as_uri(out), escape_formulas)
        done = _reworded(delivery.predict(folder, request, target, params, runner), temporary)
    if frames.is_frame(source):
        _tell([notice for notice in done.notices if notice not in done.warnings], done.warnings)
    return done


def _request(source: Location, keep: Sequence[str], explain: bool, overrides: Overrides) -> PredictSettings:
    uri = as_uri(source)
    section = {"uri": uri, "keep": keep, "explain": explain}
    document = batch_document("predict", section, overrides, own_keys=("joins", "explain"))
    # With the slash that a folder's name may end in, by which it is told from `out`.
    return loading.section(PredictSettings, document["predict"] | {"uri": uri})


def _reworded(done: "Delivered", temporary: TemporaryFiles) -> "Delivered":
    return replace(done, notices=temporary.all_reworded(done.notices), warnings=temporary.all_reworded(done.warnings))


def _predict_table(
    model: str, request: PredictSettings, params: Params, beam: BeamSettings, temporary: TemporaryFiles
) -> "pa.Table":
    from shardline.steps import delivery

    table, notices, warnings = delivery.predict_table(model, request, params, beam)
    _tell(temporary.all_reworded(notices), temporary.all_reworded(warnings))
    return table


def _tell(notices: Sequence[str], warnings: Sequence[str]) -> None:
    for notice in notices:
        progress.watcher().notice(notice)
    for warning in warnings:
        notebook.warn(warning)


def _predict_frame(
    model: str, frame: Any, request: PredictSettings, params: Params, beam: BeamSettings, temporary: TemporaryFiles
) -> Any:
    """Each row takes its number through the scoring, by which its prediction finds its way back."""
    from shardline.tables.frames import alignment, conversion

    rows = frames.to_table(frame)
    source = dict(request.source)
    if source.get("select"):
        source["select"] = [*as_list(source["select"]), alignment.ROW_NUMBER]
    uri = temporary.saved({"source": alignment.numbered(rows)})["source"]
    changes = {"uri": uri, "source": source, "keep": (*request.keep, alignment.ROW_NUMBER)}
    predictions = _predict_table(model, request.model_copy(update=changes), params, beam, temporary)
    table = alignment.aligned(predictions, len(rows))
    return conversion.like(frame, rows, table, alignment.own_columns(rows, request.keep))
