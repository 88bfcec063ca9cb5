"""Opening what monitor reads: the rows, as predict does, and any second source of their labels."""

import sys
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import fsspec

from shardline.compute.beam import Beam
from shardline.compute.dataset import Dataset
from shardline.databases.base import is_database
from shardline.errors import NoRowsError, SettingError
from shardline.export.description import RawColumn
from shardline.export.model import Model
from shardline.monitoring import log_window
from shardline.scoring import record
from shardline.scoring.batch import Opener
from shardline.scoring.columns import LackingColumnError, Wanted
from shardline.scoring.meaning import sql_type
from shardline.scoring.window import AppliedWindow
from shardline.sources import landing
from shardline.sources.landing import Landed
from shardline.spec import urls
from shardline.spec.monitor import LateLabels, MonitorSettings
from shardline.spec.params import Params
from shardline.spec.predict import PredictSettings
from shardline.steps.batch_scorer import BatchScorer
from shardline.store import request_log
from shardline.store.cache import Attempt

_MOST_ABSENT = 20
_TOLERANT: dict[str, Any] = {"max_bad_rows": sys.maxsize}
"""Values that stop fitting their column are a finding, and must not end the command with an error."""


def is_request_log(uri: str) -> bool:
    """Only a store with folders is asked. A web server may answer any path, and a database's URL has none."""
    has_folders = urls.scheme(uri) in {"", *fsspec.available_protocols()} - {"http", "https"}
    return has_folders and not is_database(uri) and request_log.is_request_log(uri)


def batch_request(settings: MonitorSettings, is_log: bool, params: Params) -> PredictSettings:
    """What predict would be asked for these rows. No `where` of training applies to a log, whose rows were served."""
    conditions = log_window.conditions(settings, params)
    source = _TOLERANT | settings.source
    if is_log:
        if source.get("where"):
            conditions.append(f"({source['where']})")
        source["where"] = " AND ".join(conditions) or None
    elif conditions:
        problem = "applies to the request log of `shardline serve`; choose the rows of another source with its `where`"
        raise SettingError(("monitor", "since" if settings.since else "until"), problem)
    request = PredictSettings(uri=settings.uri, source=source).with_secrets_of(settings)
    return request.model_copy(update={"joins": settings.joins})


class OpenRows(NamedTuple):
    scorer: BatchScorer
    absent: list[str]
    """The columns that the source lacks, and that are read as having no value."""


def open_rows(
    model: Model, request: PredictSettings, params: Params, given_params: Collection[str], optional: Sequence[str]
) -> OpenRows:
    """A source that lacks many columns is some other table, and is refused as predict refuses it."""
    most_absent = min(_MOST_ABSENT, max(1, len(model.description.inputs) // 2))
    errors: list[LackingColumnError] = []
    while True:
        absent = [error.column for error in errors]
        scorer = BatchScorer(model, _with_nulls(request, absent, model), params, given_params, optional)
        try:
            scorer.open()
        except LackingColumnError as error:
            errors.append(error)
            if len(errors) > most_absent:
                raise errors[0] from None
            continue
        except NoRowsError:
            pass
        return OpenRows(scorer, absent)


def open_log(
    open_request: Callable[[PredictSettings], OpenRows], request: PredictSettings, key: Sequence[str]
) -> OpenRows:
    """Clients may have begun to send the labels' `key` after the first lines, from which the columns are taken."""
    rows = open_request(request)
    try:
        present = rows.scorer.open().reader.schema.names
    except NoRowsError:
        return rows
    unseen = {name: "string" for name in key if name not in present}
    if not unseen:
        return rows
    types = unseen | (request.source.get("types") or {})
    return open_request(request.model_copy(update={"source": request.source | {"types": types}}))


def _with_nulls(request: PredictSettings, absent: Sequence[str], model: Model) -> PredictSettings:
    if not absent:
        return request
    trained = record.source_of(model).columns
    nulls = {}
    for name in absent:
        column = trained.get(name, RawColumn(name=name, kind=None))
        nulls[name] = f"CAST(NULL AS {sql_type(column)})"
    derive = nulls | (request.source.get("derive") or {})
    return request.model_copy(update={"source": request.source | {"derive": derive}})


class LabelTable:
    """A table of keys and labels, typed and derived as the training rows were."""

    def __init__(self, model: Model, settings: LateLabels, params: Params) -> None:
        self.key = settings.key
        label = model.description.label.column
        if label in self.key:
            raise SettingError(("monitor", "labels", "key"), f"{label!r} is the label; name a column of ids")
        changes = _TOLERANT | settings.source.changes
        request = PredictSettings(uri=changes.pop("uri"), source=changes).with_secrets_of(settings.source)
        wanted = Wanted(columns=[*self.key, label], numbers=())
        # What chose and named the rows of training says nothing of this table.
        trained = record.source_of(model)
        kept = {name: value for name, value in trained.settings.items() if name in ("types", "literal", "derive")}
        self._opener = Opener(replace(trained, settings=kept), wanted, request, params, AppliedWindow(), is_table=True)

    def identity(self) -> Any:
        try:
            reader = self._opener.open().reader
        except NoRowsError as empty:
            return str(empty)
        return [reader.identity, reader.source.fingerprint()]

    def land(self, attempt: Attempt, beam: Beam) -> tuple[Dataset, Landed] | None:
        """None if the table is empty."""
        scratch = Attempt(attempt.scratch, "labels", attempt.key)
        try:
            landed = self._opener.read(lambda opened: landing.land(opened.reader, scratch, beam))
        except NoRowsError:
            return None
        return Dataset(scratch.uri, landed.files), landed
