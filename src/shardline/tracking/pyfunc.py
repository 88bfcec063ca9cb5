"""The loader of a registered model. Every model in a registry names this module, so it must keep its name."""

import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException

from shardline.errors import InputError
from shardline.export.description import Description
from shardline.scoring import predictions
from shardline.serving.rows import RowScorer, Scored, json_values
from shardline.spec import loading
from shardline.spec.base import Section
from shardline.spec.params import Param
from shardline.spec.predict import PredictJoin
from shardline.store.documents import check_format
from shardline.tables.frames import of_pandas
from shardline.tasks.base import task_of

FORMAT_VERSION = 1
# In the share of rows with an unknown category, or with no match, above that of training.
_ALARMING_RISE = 0.5


class ModelConfig(Section):
    """MLflow's `model_config`, of which `load_model` can replace any key."""

    format_version: int = FORMAT_VERSION
    joins: dict[str, PredictJoin] = {}
    params: dict[str, Param] = {}


class FrameScorer:
    """Scores a frame of raw rows as `predict` does."""

    def __init__(self, scorer: RowScorer) -> None:
        self._scorer = scorer
        self._task = task_of(scorer.model.description.label)

    def predict(self, frame: pd.DataFrame) -> pd.DataFrame:
        table, _ = of_pandas.to_table(frame)
        columns = {name: json_values(table[name]) for name in table.column_names}
        try:
            scored = self._scorer.score_columns(columns)
        except InputError as error:  # MLflow's server tells its client the message of no other kind.
            raise MlflowException.invalid_parameter_value(str(error)) from None
        for warning in _warnings(scored, len(frame), self._scorer.model.description):
            warnings.warn(warning, stacklevel=2)
        return of_pandas.from_table(predictions.table({}, [scored.outputs], self._task), frame.index)


def _warnings(scored: Scored, rows: int, model: Description) -> Iterator[str]:
    """They hold no count, so that Python gives each once however many requests a server gets."""
    for column in model.columns:
        if scored.unknown.get(column.name, 0) > rows * ((column.unknown or 0) + _ALARMING_RISE):
            yield f"most values of {column.name!r} are categories that the model does not know"
    for name, join in model.joins.items():
        usual = 1 - join.matches.matched / max(join.matches.rows, 1)
        if scored.unmatched.get(name, 0) > rows * (usual + _ALARMING_RISE):
            yield f"the join {name} has no match for most rows"


def _load_pyfunc(folder: str, model_config: Mapping[str, Any]) -> FrameScorer:
    """MLflow calls this by its name."""
    check_format("the registered model", model_config.get("format_version"), FORMAT_VERSION)
    config = loading.section(ModelConfig, model_config)
    table_changes = {name: join.source for name, join in config.joins.items()}
    scorer = RowScorer.open(folder, table_changes, config.params)
    for warning in scorer.warnings:
        warnings.warn(warning, stacklevel=2)
    return FrameScorer(scorer)
