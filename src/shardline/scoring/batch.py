"""A source of rows to score, read so that each row means what it would have meant in training."""

import json
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import pyarrow as pa

from shardline.errors import SettingError
from shardline.export.model import Model
from shardline.scoring import columns, layout, record, settings
from shardline.scoring.columns import Columns, Needs, Wanted
from shardline.scoring.record import TrainedSource
from shardline.scoring.source import AsTrained
from shardline.scoring.window import AppliedWindow, for_batch
from shardline.sources.opening import open_source
from shardline.sources.reader import Reader
from shardline.spec.loading import section
from shardline.spec.params import Params, fill
from shardline.spec.predict import PredictSettings
from shardline.spec.source import SourceSettings
from shardline.store.artifact import digest
from shardline.tables import epochs
from shardline.tables.column_names import listed
from shardline.tables.source import Source, detected_settings

_NUMBERS = ("int", "float")
_GIVEN_BY_COLUMN = ("types", "literal", "derive")

T = TypeVar("T")


@dataclass(frozen=True)
class OpenBatch:
    reader: Reader
    kept: dict[str, str]
    """The raw column for each name in `keep`."""
    to_fill: dict[str, list[str]]
    """By join, the columns that are wanted and that the batch lacks."""
    notices: list[str]
    warnings: list[str]


class Opener:
    """Opens a batch or a join's table with the settings of training that hold for it, and the caller's above those."""

    def __init__(
        self,
        trained: TrainedSource,
        wanted: Wanted,
        request: PredictSettings,
        params: Params,
        window: AppliedWindow,
        *,
        is_table: bool = False,
    ) -> None:
        self._params = params
        self.location = fill(request.uri, params, ("predict", "uri"))
        inherited = settings.inherited(trained.settings, request, self.location)
        self.window = window
        self._training_spelling = settings.training_spelling(trained, request.source)
        self._opened: dict[str, OpenBatch] = {}

        merged = inherited | self.window.settings | request.source | {"uri": request.uri}
        checked = section(SourceSettings, {key: value for key, value in merged.items() if value is not None})
        # Settings that may not fit the batch are held back until it has shown its format and its columns.
        self._naming = {key: getattr(checked, key) for key in inherited if settings.holds_where_it_fits(key)}
        held_back = [*self._naming, "literal", "derive", "where", *(inherited.keys() & settings.BY_COLUMN)]
        self._settings = checked.without(held_back).with_secrets_of(request)
        if is_table:
            self._settings = self._settings.for_join()

        # An empty `derive` is how a caller says that the batch needs none.
        needs_no_derive = "derive" in request.source and not request.source["derive"]
        recorded_derive = {} if needs_no_derive else trained.settings.get("derive", {})
        self.needs = Needs(
            trained=trained,
            wanted=wanted,
            given=checked.without(inherited.keys() & _GIVEN_BY_COLUMN),
            derive=recorded_derive,
            where=checked.where,
        )

    def open(self) -> OpenBatch:
        return self.read(lambda opened: opened)

    def read(self, use: Callable[[OpenBatch], T]) -> T:
        """Open the batch and `use` it. If either fails, both are tried again with more of the training's spelling."""
        return layout.borrowing(lambda borrowed: use(self._open_once(borrowed)), self._training_spelling)

    def _open_once(self, borrowed: Mapping[str, Any]) -> OpenBatch:
        """Open the batch once for each spelling, so that the rows read are those that the cache key was made of."""
        key = digest(borrowed)
        if key not in self._opened:
            self._opened[key] = self._open(borrowed)
        return self._opened[key]

    def _open(self, borrowed: Mapping[str, Any]) -> OpenBatch:
        """Open the batch with the `borrowed` part of the training file's spelling, and any more that is in doubt."""
        bare_settings, bare = self._open_bare(borrowed)
        if layout.encoding_in_doubt(bare, self._training_spelling):
            return self._open({**borrowed, "encoding": self._training_spelling["encoding"]})
        chosen = columns.choose(self.needs, bare.schema, self.location)
        numbers = [chosen.origins[meaning.name] for meaning in chosen.meanings if meaning.column.kind in _NUMBERS]
        if layout.decimal_in_doubt(bare, bare_settings, self._params, self._training_spelling, numbers):
            return self._open({**borrowed, "decimal": ","})

        inner_settings, inner = self._open_typed(bare_settings, bare, chosen)
        full = inner_settings.model_copy(update={"derive": chosen.derive, "where": chosen.where})
        reader = Reader.of(AsTrained(inner, chosen.meanings, chosen.origins), full, self._params, None)
        notices = [*_borrowing_notices(borrowed), *chosen.notices, *_column_notices(chosen, bare.schema)]
        notices += self._other_date_order(bare)
        return OpenBatch(reader, chosen.kept, chosen.to_fill, notices, self._warnings(bare, chosen))

    def _other_date_order(self, bare: Source[Any]) -> list[str]:
        day_first = detected_settings(bare).get("day_first")
        if day_first is None or self._training_spelling.get("day_first", day_first) == day_first:
            return []
        first = "day" if day_first else "month"
        return [f"dates were read {first} first, as some in the source show, unlike in training; see `day_first`"]

    def _warnings(self, bare: Source[Any], chosen: Columns) -> list[str]:
        """Warn where another sheet or expression took the place of the one that training named."""
        warnings = []
        sheet = detected_settings(bare).get("sheet")
        if sheet is not None and self._naming.get("sheet", sheet) != sheet:
            warnings.append(f"the sheet {sheet!r} was scored, as there is no {self._naming['sheet']!r}; see `sheet`")
        for name, sql in self.needs.derive.items():
            if name in chosen.derive and self.needs.given.derive.get(name, sql) != sql:
                warnings.append(f"`derive.{name}` took the place of the model's own expression, which is {sql}")
        return warnings

    def _open_bare(self, borrowed: Mapping[str, Any]) -> tuple[SourceSettings, Source[Any]]:
        """Open the batch with no setting of training that names a column, to see what the batch has."""
        spelled = section(SourceSettings, {"uri": self._settings.uri, **borrowed})
        bare = self._settings.model_copy(update={key: getattr(spelled, key) for key in borrowed})
        return layout.open_bare(bare, self._params, self._naming, self.needs.label_only())

    def _open_typed(
        self, bare_settings: SourceSettings, bare: Source[Any], chosen: Columns
    ) -> tuple[SourceSettings, Source[Any]]:
        """Open the batch with only the columns that are needed, so that a fault in another costs no row."""
        types = {}
        literal = []
        always_literal = {*self.needs.trained.settings.get("literal", ()), *self.needs.given.literal}
        for meaning in chosen.meanings:
            name = meaning.name
            origin = chosen.origins[name]
            declared_type = bare_settings.types.get(origin) or meaning.declared(bare.schema.field(origin).type)
            if declared_type:
                types[origin] = declared_type
            # Where training's words are known, `AsTrained` decides which are missing, and the reader must not.
            knows_words = declared_type == "string" and meaning.column.words is not None
            if knows_words or name in always_literal or origin in always_literal:
                literal.append(origin)
        # A column that is left out may be the one that shows how numbers or dates are spelled.
        shown = {key: value for key, value in detected_settings(bare).items() if key in ("decimal", "day_first")}
        changes = shown | {"types": types, "literal": tuple(literal)}
        if self._may_skip_by_where(chosen, bare.schema):
            changes |= {"derive": chosen.derive, "where": chosen.where}

        whole = bare_settings.model_copy(update=changes)
        narrowed = whole.model_copy(update={"select": tuple(dict.fromkeys(chosen.origins.values()))})
        try:
            return narrowed, open_source(narrowed, self._params)
        except SettingError as error:
            if error.key[:2] != ("source", "select"):
                raise
        return whole, open_source(whole, self._params)

    def _may_skip_by_where(self, chosen: Columns, schema: pa.Schema) -> bool:
        """Whether the source may leave files unread. Their rows go uncounted, and are judged as they are stored."""
        if self.window.unasked_where:
            return False
        for meaning in chosen.meanings:
            name = meaning.name
            origin = chosen.origins[name]
            is_changed = origin != name or meaning.respells() or meaning.reads_epochs(schema.field(origin).type)
            if is_changed and name in chosen.where_reads:
                return False
        return True


def batch_opener(
    model: Model, request: PredictSettings, params: Params, given_params: Collection[str], optional: Sequence[str] = ()
) -> Opener:
    """`given_params` names the parameters that the caller gave for this batch, rather than for training."""
    described = model.description
    wanted = Wanted(
        columns=described.input_columns,
        numbers={input.column for input in described.inputs if input.dtype == "float64"},
        keep=request.keep,
        optional=optional,
        label=[described.label.column],
        joins=described.joins,
    )
    all_params = {**described.params, **params}
    location = fill(request.uri, all_params, ("predict", "uri"))
    inherited = settings.inherited(described.source, request, location)
    return Opener(record.source_of(model), wanted, request, all_params, for_batch(inherited, all_params, given_params))


def _borrowing_notices(borrowed: Mapping[str, Any]) -> list[str]:
    if not borrowed:
        return []
    shown = ", ".join(f"{key}: {json.dumps(value)}" for key, value in borrowed.items())
    return [f"the source does not show how it is spelled, and was read as in training ({shown}); `--set` changes that"]


def _column_notices(chosen: Columns, schema: pa.Schema) -> list[str]:
    renamed = [(origin, name) for name, origin in chosen.origins.items() if origin != name]
    rezoned = []
    durations = []
    for meaning in chosen.meanings:
        origin = chosen.origins[meaning.name]
        read_type = schema.field(origin).type
        if pa.types.is_timestamp(read_type) and meaning.column.kind == ("timestamp" if read_type.tz else "timestamptz"):
            rezoned.append(origin)
        if meaning.column.duration and epochs.is_number(read_type):
            durations.append(origin)

    notices = []
    if renamed:
        batch_names, trained_names = zip(*renamed, strict=True)
        notices.append(f"took {listed(batch_names)} for the model's {listed(trained_names)}")
    if durations:
        remedy = "`source.derive` can scale them"
        notices.append(f"numbers in {listed(durations)} were taken for seconds, as it held times in training; {remedy}")
    if rezoned:
        notices.append(f"only here or only in training, {listed(rezoned)} had a zone; times with none count as UTC")
    return notices
