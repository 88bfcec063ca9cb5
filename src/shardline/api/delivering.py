"""Reading a source and writing rows elsewhere, with no pipeline file."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from shardline import installation
from shardline.api.arguments import Location, as_uri, below_source, with_absolute_paths
from shardline.spec import loading
from shardline.spec.beam import BeamSettings
from shardline.spec.loading import Overrides
from shardline.spec.origin import Origin
from shardline.spec.params import Param
from shardline.spec.predict import PredictSettings
from shardline.spec.source import SourceSettings
from shardline.store import failures
from shardline.store.repository import model_folder

if TYPE_CHECKING:
    from shardline.steps.delivery import Delivered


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

    settings = loading.section(SourceSettings, {"uri": as_uri(source)}, below_source(set))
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
    loading.apply_overrides(changes, below_source(set), Origin())
    joins = with_absolute_paths(changes.pop("joins", {}))
    explaining = changes.pop("explain", explain)
    request = {"uri": as_uri(source), "source": changes, "keep": keep, "joins": joins, "explain": explaining}
    settings = loading.section(PredictSettings, request)
    folder = model_folder(as_uri(model))
    target = delivery.Target(as_uri(out), escape_formulas)
    return delivery.predict(folder, settings, target, params, loading.section(BeamSettings, {}, beam))
