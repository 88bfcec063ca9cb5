"""Filling in the joined columns that a batch lacks, from the joins' tables as they are now."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from shardline import progress
from shardline.compute.beam import Beam
from shardline.compute.dataset import Dataset
from shardline.errors import SettingError, ShardlineError
from shardline.export.description import Description
from shardline.joins import running
from shardline.joins.time_ranges import time_span
from shardline.scoring import join_record
from shardline.scoring.batch import OpenBatch
from shardline.scoring.filled import Filled
from shardline.scoring.join_remarks import JoinReview
from shardline.scoring.join_tables import table_opener
from shardline.scoring.table_window import BatchParams
from shardline.sources.reader import ALL
from shardline.spec.joins import JoinSettings
from shardline.spec.predict import SourceChanges
from shardline.steps.join_tables import JoinTable, blaming_join, bounded, of_join
from shardline.steps.joiner import ReadyJoins, Rows, params_of_conditions
from shardline.store import failures
from shardline.store.artifact import Artifact
from shardline.store.cache import Attempt
from shardline.store.details import JoinResult
from shardline.tables.column_names import listed


class BatchJoins:
    """The joins that one batch needs. Nothing is opened until it is asked for."""

    def __init__(
        self,
        described: Description,
        to_fill: Mapping[str, Sequence[str]],
        given: Mapping[str, SourceChanges],
        params: BatchParams,
    ) -> None:
        self._described = described
        self._to_fill = to_fill
        self._params = params
        self._tables = {}
        for name, columns in to_fill.items():
            settings = join_record.narrowed(name, described.joins[name], columns)
            self._tables[name] = BatchTable(name, settings, described, given.get(name, SourceChanges()), params)

    def identity(self) -> Any:
        """All that decides the joined columns, besides the model and the batch."""
        used = params_of_conditions([table.settings for table in self._tables.values()], self._params.values)
        return [running.VERSION, [table.identity() for table in self._tables.values()], used]

    def fill(self, batch: Dataset, attempt: Attempt, beam: Beam) -> Filled:
        """The tables are landed in the root, for later batches. The joined rows last only as long as the attempt."""
        if not self._tables:
            return Filled(batch, notices=list(self._held_notices()))
        tables = {name: table.land(attempt.root, beam) for name, table in self._tables.items()}
        settings = {name: table.settings for name, table in self._tables.items()}
        ready = ReadyJoins.checked(Rows(batch, [ALL], unseen=()), settings, tables, self._params.values)
        scratch = Attempt(attempt.scratch, "join", attempt.key)
        with ExitStack() as stack:
            for table in self._tables.values():
                stack.enter_context(table.telling_of_window())
            joined = ready.run(scratch, beam)
        results = ready.results(joined)

        notices = [*self._held_notices(), *ready.notices()]
        warnings = list(ready.warnings(results))
        explained: dict[str, float] = {}
        for name, table in self._tables.items():
            notices += table.notices
            warnings += table.warnings
            if results[name].whole.rows:
                review = self._review(name, results[name], batch)
                notices.append(review.notice())
                warnings += review.warnings()
                explained |= dict.fromkeys(self._to_fill[name], review.explained_share())
        return Filled(Dataset(scratch.uri, joined.files), tables, results, explained, notices, warnings)

    def _review(self, name: str, result: JoinResult, batch: Dataset) -> JoinReview:
        origin = self._described.lineage["source"]
        return JoinReview(
            name=name,
            trained=self._described.joins[name],
            result=result,
            batch_times=time_span(batch, self._tables[name].settings.at),
            is_self_join=origin["joins"][name]["uri"] == origin["uri"],
        )

    def _held_notices(self) -> Iterator[str]:
        inputs = self._described.input_columns
        for name, join in self._described.joins.items():
            held = [column for column in inputs if column in join.columns and column not in self._to_fill.get(name, ())]
            if held:
                rest = "only the rest was joined" if name in self._to_fill else "the join's table was not read"
                yield f"{name}: took {listed(held)} from the batch; {rest}"


class BatchTable:
    """One join's table. Its errors and remarks name the join."""

    def __init__(
        self,
        name: str,
        settings: JoinSettings,
        described: Description,
        given: SourceChanges,
        params: BatchParams,
        most_bytes: int | None = None,
    ) -> None:
        """`most_bytes` is for a table that a server is to hold in memory."""
        self._most_bytes = most_bytes
        self.settings = settings
        self.notices: list[str] = []
        self.warnings: list[str] = []
        self._name = name
        self._pipeline = described.name
        with blaming_join(name):
            self._opener = table_opener(name, settings, described, given, params)

    @property
    def window_notices(self) -> list[str]:
        """How its rows were chosen otherwise than in training."""
        return self._named(self._opener.window.notices)

    def identity(self) -> Any:
        progress.update(f"looking at the table of {self._name}")
        with self._explained():
            return self._opener.read(self._as_table).identity()

    def land(self, root: str, beam: Beam) -> Artifact:
        """It also sets `notices` and `warnings`."""
        progress.update(f"looking at the table of {self._name}")
        with self._explained():
            return self._opener.read(partial(self._land, root, beam))

    @contextmanager
    def telling_of_window(self) -> Iterator[None]:
        """A lookup's key may repeat only because its table is no longer cut at the end of the training window."""
        try:
            yield
        except SettingError as error:
            if error.key[:2] != ("joins", self._name) or not self.window_notices:
                raise
            remedy = f"`--param` or `joins.{self._name}.source` can choose its rows"
            raise SettingError(error.key, f"{error.problem}\n{self.window_notices[0]}; {remedy}") from None

    def _as_table(self, opened: OpenBatch) -> JoinTable:
        reader = opened.reader
        if self._most_bytes is not None:
            reader = bounded(reader, self._most_bytes)
        return JoinTable.of(self._name, self.settings.model_copy(update={"source": reader.settings}), reader)

    def _land(self, root: str, beam: Beam, opened: OpenBatch) -> Artifact:
        artifact = self._as_table(opened).land(root, self._pipeline, beam)
        self.notices = [*self.window_notices, *self._named(opened.notices)]
        self.warnings = self._named([*self._opener.window.warnings, *opened.warnings])
        return artifact

    def _named(self, remarks: Sequence[str]) -> list[str]:
        return [f"{self._name}: {of_join(self._name, remark)}" for remark in remarks]

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """The caller did not name this table, and may not know that it is read, so an error says what can be done."""
        setting = f"joins.{self._name}.source.uri"
        remedy = f"The model fills in columns from this table. To name another, use `--set {setting}=URI`"
        if self._most_bytes is None:
            remedy += f", or `predict.{setting}` in a pipeline file; or put the joined columns in the batch"
        else:
            remedy += f"; or use `--set joins.{self._name}=null`, and put the joined columns in each request"
        try:
            with blaming_join(self._name), failures.explained():
                yield
        except SettingError as error:
            raise SettingError(error.key, f"{error.problem}\n{remedy}") from None
        except (ShardlineError, OSError) as error:
            raise ShardlineError(f"joins.{self._name}.source: {error}\n{remedy}") from None
