"""Working out which of a batch's columns a model needs, and what each must mean."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from shardline.compute import arrays
from shardline.errors import InputError, SettingError, unknown
from shardline.export.description import Description, RawColumn
from shardline.scoring import derived, name_matching
from shardline.scoring.derived import Derivations
from shardline.scoring.meaning import Meaning
from shardline.spec.source import SourceSettings
from shardline.spec.sql import quoted, texts_in
from shardline.tables import cells
from shardline.tables.source import had_text_cells


@dataclass(frozen=True)
class Needs:
    """What a model and its caller want of any batch."""

    described: Description
    trained: Mapping[str, RawColumn]
    keep: Sequence[str]
    given: SourceSettings
    """Its `types`, `literal` and `derive` are the caller's own, without those of training."""
    derive: Mapping[str, str]
    """The training's."""
    where: str | None

    @property
    def inputs(self) -> list[str]:
        return [input.column for input in self.described.inputs]

    def label_only(self) -> set[str]:
        """The columns from which the label is made, and no input."""
        derivations = Derivations(self.derive, [*self.trained, *self.described.source.get("columns", ())])
        return derivations.sources([self.described.label.column]) - derivations.sources(self.inputs)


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
    notices: list[str]


def choose(needs: Needs, schema: pa.Schema, location: str) -> Columns:
    """Match the batch's columns to those of training, and keep the ones that the model or the caller needs."""
    matches = name_matching.match((name for name in needs.trained if name not in needs.given.derive), schema.names)
    # SQL takes a name in any case, so a column that only changed its case must not be there twice.
    recased = {batch_name for trained_name, batch_name in matches.items() if trained_name.lower() == batch_name.lower()}
    origins = {name: name for name in schema.names if name not in recased} | matches

    all_derivations = Derivations(derived.merged(needs.derive, needs.given.derive), [*needs.trained, *origins])
    possible, available = all_derivations.possible_from(origins, needs.described.source.get("types", {}))
    for name in needs.inputs:
        if name not in available:
            lacking = min(all_derivations.sources([name]) - origins.keys(), default=name)
            raise _lacks(location, lacking, schema.names)
    trained_names = {batch_name: trained_name for trained_name, batch_name in matches.items()}
    kept = {name: trained_names.get(name, name) for name in needs.keep}
    for index, name in enumerate(needs.keep):
        if kept[name] not in available:
            raise SettingError(("predict", "keep", index), unknown("column", name, [*schema.names, *available]))

    notices = []
    where = needs.where
    where_reads = all_derivations.reads(where) if where else set()
    if where_reads - available:
        notices.append(f"`where` was not applied: the source has no {min(where_reads - available)!r}")
        where = None
        where_reads = set()

    wanted = [*needs.inputs, *kept.values(), *where_reads]
    derivations = possible.needed_for(wanted)
    sources = derivations.sources(wanted)
    origins = {name: origin for name, origin in origins.items() if name in sources}
    meanings = _meanings(needs, schema, origins, derivations, where)
    return Columns(meanings, origins, derivations.expressions, where, where_reads, kept, notices)


def _meanings(
    needs: Needs, schema: pa.Schema, origins: Mapping[str, str], derivations: Derivations, where: str | None
) -> list[Meaning]:
    """One for each of the `origins`, given the SQL that will run on them."""
    expressions = list(derivations.expressions.values())
    if where:
        expressions.append(where)
    reads = {sql: derivations.reads(sql) for sql in expressions}
    inputs = {input.column: input for input in needs.described.inputs}
    meanings = []
    for name, origin in origins.items():
        read_type = schema.field(origin).type
        sql = [text for text, columns in reads.items() if name in columns]
        column = _as_in_training(needs, name, origin, name in derivations.expressions, bool(sql))
        if not sql and name not in inputs and (column.kind != "string" or pa.types.is_nested(read_type)):
            column = RawColumn(name=name, kind=None)  # It is only passed through.
        # Only a column that the batch's format did not keep as text can have lost its spelling.
        compared = []
        if not arrays.is_text(read_type):
            for expression in sql:
                compared += texts_in(expression)
        is_number = name in inputs and inputs[name].dtype == "float64"
        meanings.append(Meaning(column, bool(sql), is_number, tuple(dict.fromkeys(compared))))
    return meanings


def _as_in_training(needs: Needs, name: str, origin: str, is_replaced: bool, in_sql: bool) -> RawColumn:
    """The column as `derive` found it. The caller's own settings for it come first."""
    source = needs.described.source
    if name not in needs.trained or name in needs.given.derive or {name, origin} & needs.given.types.keys():
        return RawColumn(name=name, kind=None)
    column = needs.trained[name]
    if is_replaced:
        column = RawColumn(name=name, kind=source.get("types", {}).get(name), words=_words_before_sql(needs, column))
    elif in_sql and not needs.described.columns:  # SQL may have met words that are in no vocabulary.
        column = column.model_copy(update={"words": _words_before_sql(needs, column)})
    if name in source.get("literal", ()) or {name, origin} & set(needs.given.literal):
        return column.model_copy(update={"words": None})
    return column


def _words_before_sql(needs: Needs, column: RawColumn) -> tuple[str, ...] | None:
    """Which words like NA reached the SQL, where the record shows only what came after it."""
    if had_text_cells(needs.described.text_cells, needs.described.detected):  # Such a table lets none through.
        return ()
    if any(column.words or ()):
        return ("", *cells.MISSING_TEXT)
    return None


def _lacks(location: str, name: str, present: Sequence[str]) -> InputError:
    problem = f"{location} lacks a column that the model needs: {unknown('column', name, present)}"
    example = f"{{{quoted(name, 'duckdb')}: other_name}}"
    return InputError(f"{problem}\n`source.derive` can make it: {example}, or NULL if it has no value in these rows")
