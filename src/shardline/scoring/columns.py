"""Working out which of a batch's columns a model needs, and what each must mean."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from shardline.compute import arrays
from shardline.errors import InputError, SettingError, unknown
from shardline.export.description import JoinDescription, RawColumn
from shardline.scoring import derived, join_record, name_matching
from shardline.scoring.derived import Derivations
from shardline.scoring.meaning import Meaning
from shardline.scoring.record import TrainedSource, possible_words
from shardline.spec.source import SourceSettings
from shardline.spec.sql import quoted, texts_in


class LackingColumnError(InputError):
    """The rows lack a column that is needed."""

    column = ""
    needed_by = ""
    """The model, a join or a condition, in words."""


@dataclass(frozen=True, kw_only=True)
class Wanted:
    """The columns that a model wants of a batch, or a join of its table."""

    columns: Sequence[str]
    numbers: Collection[str]
    """Those that are taken as numbers, and so need not be whole any more."""
    keep: Sequence[str] = ()
    optional: Sequence[str] = ()
    """Read as in training if the rows have them, and else left out."""
    conditions: Sequence[str] = ()
    """SQL that must be able to run on the rows. Its columns are wanted too."""
    label: Sequence[str] = ()
    joins: Mapping[str, JoinDescription] = field(default_factory=dict)
    """They can fill in columns that the rows lack."""


@dataclass(frozen=True)
class Needs:
    """What a model and its caller want of any batch."""

    trained: TrainedSource
    wanted: Wanted
    given: SourceSettings
    """Its `types`, `literal` and `derive` are the caller's own, without those of training."""
    derive: Mapping[str, str]
    """The training's."""
    where: str | None

    def label_only(self) -> set[str]:
        """The columns from which the label is made, and no input."""
        derivations = Derivations(self.derive, [*self.trained.columns, *self.trained.settings.get("columns", ())])
        compared = [name for join in self.wanted.joins.values() for name in join_record.our_columns(join)]
        return derivations.sources(self.wanted.label) - derivations.sources([*self.wanted.columns, *compared])


@dataclass(frozen=True)
class Columns:
    """How one batch meets those needs."""

    meanings: list[Meaning]
    origins: dict[str, str]
    """The batch's column for each meaning."""
    derive: dict[str, str]
    where: str | None
    where_reads: set[str]
    kept: dict[str, str]
    """The raw column for each name in `keep`."""
    to_fill: dict[str, list[str]]
    """By join, the columns that are wanted and that the batch lacks."""
    notices: list[str]


def choose(needs: Needs, schema: pa.Schema, location: str) -> Columns:
    """Match the batch's columns to those of training, and keep the ones that the model or the caller needs."""
    trained = needs.trained.columns
    wanted = needs.wanted
    matches = name_matching.match((name for name in trained if name not in needs.given.derive), schema.names)
    # SQL takes a name in any case, so a column that only changed its case must not be there twice.
    recased = {batch_name for trained_name, batch_name in matches.items() if trained_name.lower() == batch_name.lower()}
    origins = {name: name for name in schema.names if name not in recased} | matches
    trained_names = {batch_name: trained_name for trained_name, batch_name in matches.items()}
    kept = {name: trained_names.get(name, name) for name in wanted.keep}

    expressions = derived.merged(derived.preferring_logged(needs.derive, origins), needs.given.derive)
    all_derivations = Derivations(expressions, [*trained, *origins])
    possible, available = all_derivations.possible_from(origins, needs.trained.settings.get("types", {}))
    to_fill = _to_fill(wanted.joins, {*wanted.columns, *kept.values()} - available)
    required = _required(wanted, to_fill, all_derivations)
    for name, needed_by in required.items():
        if name not in available:
            lacking = min(all_derivations.sources([name]) - origins.keys(), default=name)
            raise _lacks(location, lacking, needed_by, schema.names)
    required |= {name: "the caller" for name in wanted.optional if name in available}
    fillable = [name for join in wanted.joins.values() for name in join.columns]
    for index, name in enumerate(wanted.keep):
        if kept[name] not in {*available, *fillable}:
            choices = [*schema.names, *available, *fillable]
            raise SettingError(("predict", "keep", index), unknown("column", name, choices))

    notices = []
    where = needs.where
    where_reads = all_derivations.reads(where) if where else set()
    if where_reads - available:
        notices.append(f"`where` was not applied: the source has no {min(where_reads - available)!r}")
        where = None
        where_reads = set()

    given_columns = [name for name in [*required, *kept.values(), *where_reads] if name in available]
    derivations = possible.needed_for(given_columns)
    sources = derivations.sources(given_columns)
    origins = {name: origin for name, origin in origins.items() if name in sources}
    meanings = _meanings(needs, schema, origins, derivations, where, required)
    return Columns(meanings, origins, derivations.expressions, where, where_reads, kept, to_fill, notices)


def _to_fill(joins: Mapping[str, JoinDescription], lacking: Collection[str]) -> dict[str, list[str]]:
    by_join = {name: [column for column in join.columns if column in lacking] for name, join in joins.items()}
    return {name: columns for name, columns in by_join.items() if columns}


def _required(wanted: Wanted, to_fill: Mapping[str, list[str]], derivations: Derivations) -> dict[str, str]:
    """The columns that the rows must give, each with what needs it."""
    filled = {name for columns in to_fill.values() for name in columns}
    required = {name: "the model" for name in wanted.columns if name not in filled}
    for join in to_fill:
        for name in join_record.our_columns(wanted.joins[join]):
            required.setdefault(name, f"the join {join}")
    for sql in wanted.conditions:
        for name in sorted(derivations.reads(sql)):
            required.setdefault(name, f"the condition `{sql}`")
    return required


def _meanings(
    needs: Needs,
    schema: pa.Schema,
    origins: Mapping[str, str],
    derivations: Derivations,
    where: str | None,
    required: Collection[str],
) -> list[Meaning]:
    """One for each of the `origins`, given the SQL that will run on them."""
    expressions = [*derivations.expressions.values(), *needs.wanted.conditions]
    if where:
        expressions.append(where)
    reads = {sql: derivations.reads(sql) for sql in expressions}
    meanings = []
    for name, origin in origins.items():
        read_type = schema.field(origin).type
        sql = [text for text, columns in reads.items() if name in columns]
        column = _as_in_training(needs, name, origin, name in derivations.expressions, bool(sql))
        if not sql and name not in required and (column.kind != "string" or pa.types.is_nested(read_type)):
            column = RawColumn(name=name, kind=None)  # It is only passed through.
        # Only a column that the batch's format did not keep as text can have lost its spelling.
        compared = []
        if not arrays.is_text(read_type):
            for expression in sql:
                compared += texts_in(expression)
        is_number = name in needs.wanted.numbers
        meanings.append(Meaning(column, bool(sql), is_number, tuple(dict.fromkeys(compared))))
    return meanings


def _as_in_training(needs: Needs, name: str, origin: str, is_replaced: bool, in_sql: bool) -> RawColumn:
    """The column as `derive` found it. The caller's own settings for it come first."""
    source = needs.trained.settings
    if name not in needs.trained.columns or name in needs.given.derive or {name, origin} & needs.given.types.keys():
        return RawColumn(name=name, kind=None)
    column = needs.trained.columns[name]
    words = possible_words(needs.trained.had_text_cells, column)
    if is_replaced:
        column = RawColumn(name=name, kind=source.get("types", {}).get(name), words=words)
    elif in_sql and not needs.trained.knows_words:  # SQL may have met words that are in no vocabulary.
        column = column.model_copy(update={"words": words})
    if name in source.get("literal", ()) or {name, origin} & set(needs.given.literal):
        return column.model_copy(update={"words": None})
    return column


def _lacks(location: str, name: str, needed_by: str, present: Sequence[str]) -> InputError:
    problem = f"{location} lacks a column that {needed_by} needs: {unknown('column', name, present)}"
    example = f"{{{quoted(name, 'duckdb')}: other_name}}"
    remedy = f"`source.derive` can make it: {example}, or NULL if it has no value in these rows"
    error = LackingColumnError(f"{problem}\n{remedy}")
    error.column = name
    error.needed_by = needed_by
    return error
