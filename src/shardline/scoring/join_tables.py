"""A join's table as it is now, read so that each row means what it would have meant in training."""

from shardline.export.description import Description
from shardline.scoring import join_record, settings
from shardline.scoring.batch import Opener
from shardline.scoring.columns import Wanted
from shardline.scoring.table_window import BatchParams, for_table
from shardline.spec.joins import JoinSettings
from shardline.spec.params import fill
from shardline.spec.predict import PredictSettings, SourceChanges


def table_opener(
    name: str, join: JoinSettings, described: Description, given: SourceChanges, params: BatchParams
) -> Opener:
    """`join` has the settings with which it is to be run, and `given` what the caller says of its table."""
    trained = join_record.table_of(name, described)
    recorded_uri = described.joins[name].source["uri"]
    changes = given.changes
    uri = changes.pop("uri", recorded_uri)
    location = fill(uri, params.values, ("source", "uri"))
    request = PredictSettings(uri=uri, source=changes).with_secrets_of(given)

    inherited = settings.inherited(trained.settings, request, location)
    same_source = {}
    if uri == recorded_uri or location == trained.settings["uri"]:
        same_source = settings.of_the_same_source(trained.settings, changes)
    unasked_uri = {"uri": uri} if given.uri is None else {}
    window = for_table(inherited | same_source | unasked_uri, params, join.kind == "lookup", join.conditions)
    window.settings = same_source | window.settings

    where = (inherited | window.settings | changes).get("where")
    return Opener(trained, _wanted(join, where), request, params.values, window, is_table=True)


def _wanted(join: JoinSettings, where: str | None) -> Wanted:
    aggregates = join.aggregate.values()
    values = [*(join.columns or ()), *(aggregate.column for aggregate in aggregates if aggregate.column)]
    compared = [*join.key.values(), *([join.time] if join.time else [])]
    # Without its `where` the table would give other features, so that is not left out as a batch's may be.
    conditions = [where, *join.conditions] if where else join.conditions
    return Wanted(columns=[*compared, *values], numbers=set(values) - set(compared), conditions=conditions)
