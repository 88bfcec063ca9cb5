"""What export writes down about a model's joins, and how it is read back."""

from collections.abc import Collection
from typing import Any

from shardline.export.description import Description, JoinDescription, RawColumn
from shardline.scoring.record import TrainedSource, pinned_source, possible_words
from shardline.spec.joins import EVERY_ROW, AggregateSettings, JoinSettings, joined_name, microseconds
from shardline.spec.params import fill
from shardline.store.artifact import Manifest
from shardline.store.details import JoinDetails
from shardline.tables import cells

_KINDS = {str(arrow_type): kind for arrow_type, kind in cells.KINDS.items()}
_MATCHES = "(matches)"
"""The name of an aggregate that is only there to tell which rows are matched."""


def describe_joins(rows: Manifest, inputs: Collection[str]) -> dict[str, JoinDescription]:
    """Those of the joins that made the raw rows which add one of the `inputs`."""
    details = rows.details_as(JoinDetails)
    joins = {}
    for name, result in details.joins.items():
        if set(result.columns).isdisjoint(inputs):
            continue
        stored = rows.settings["joins"][name]
        table = result.their_table
        joins[name] = JoinDescription(
            settings=JoinSettings(**stored).model_dump(mode="json", exclude={"source"}, exclude_defaults=True),
            source=pinned_source(stored["source"], table),
            detected=table.detected,
            text_cells=table.text_cells,
            their_columns=table.columns,
            their_times=result.their_times,
            columns={column: details.columns[column] for column in result.columns},
            matches=result.splits["train"],
        )
    return joins


def settings_of(join: JoinDescription) -> JoinSettings:
    """Of its source, they have only the URI."""
    return JoinSettings(source=join.source["uri"], **join.settings)


def our_columns(join: JoinDescription) -> list[str]:
    """The columns of a batch that the join reads."""
    return settings_of(join).our_columns


def narrowed(name: str, join: JoinDescription, columns: Collection[str]) -> JoinSettings:
    """Settings that add these of the join's columns and match the same rows. Their table needs no other column."""
    settings = settings_of(join)
    if not settings.aggregate:
        theirs = [column for column in join.their_columns if joined_name(name, column) in columns]
        return settings.model_copy(update={"columns": tuple(theirs)})

    aggregates = {title: item for title, item in settings.aggregate.items() if joined_name(name, title) in columns}
    if settings.model_copy(update={"aggregate": aggregates}).reach != settings.reach:
        aggregates[_MATCHES] = AggregateSettings(count=EVERY_ROW, over=_longest_window(settings))
    return settings.model_copy(update={"aggregate": aggregates})


def _longest_window(settings: JoinSettings) -> str | None:
    if settings.reach is None:
        return None
    return max((aggregate.over for aggregate in settings.aggregate.values() if aggregate.over), key=microseconds)


def table_of(name: str, described: Description) -> TrainedSource:
    """A join's table as it was in training."""
    join = described.joins[name]
    kinds: dict[str, Any] = join.source["types"] | {
        column: _KINDS.get(type_name) for column, type_name in join.their_columns.items()
    }
    our_columns_by_name = {column.name: column for column in described.columns}
    columns = {}
    for column, kind in kinds.items():
        # What the model records of our rows tells more of a column that was added to them, or was their key.
        ours = our_columns_by_name.get(_our_name(name, join, column), RawColumn(name=column, kind=kind))
        words = possible_words(bool(join.text_cells), ours)
        is_added = ours.name in join.columns
        typed = ours if is_added else RawColumn(name=column, kind=kind)
        columns[column] = typed.model_copy(update={"name": column, "words": words})

    location = fill(join.source["uri"], described.params, ("joins", name, "source", "uri"))
    return TrainedSource(
        settings=join.source | {"uri": location},
        detected=join.detected,
        had_text_cells=bool(join.text_cells),
        columns=columns,
        knows_words=True,
    )


def _our_name(name: str, join: JoinDescription, their_column: str) -> str:
    """Our column that holds the values of one of theirs. Blank if there is none."""
    if "aggregate" not in join.settings and joined_name(name, their_column) in join.columns:
        return joined_name(name, their_column)
    our_keys = {theirs: ours for ours, theirs in join.settings["key"].items()}
    return str(our_keys.get(their_column, ""))
