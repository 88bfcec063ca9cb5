"""The `gates` and `evaluate` sections: what is measured, and what stops a run."""

import re
from collections.abc import Collection, Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from shardline.errors import Key, SettingError, unknown
from shardline.spec.base import Section, Text, Texts, as_list
from shardline.spec.tasks import TASK_PLUGINS, MetricName

Share = Annotated[float, Field(ge=0, le=1)]
Factor = Annotated[float, Field(ge=1, allow_inf_nan=False)]

# What `gates.accept` takes besides the names of columns and joins.
EVERYTHING = "all"
ROWS = "rows"
MODEL = "model"
# One of those words, or a name that reads like the prefixed form of one.
_AMBIGUOUS_NAME = re.compile(rf"((columns|joins)\.)*({EVERYTHING}|{ROWS}|{MODEL})")


def column_subject(name: str) -> str:
    """What accepts this column's changes and nothing else: its name, or for an ambiguous one like `columns.model`."""
    return f"columns.{name}" if _AMBIGUOUS_NAME.fullmatch(name) else name


def join_subject(name: str) -> str:
    """What accepts this join's changes and nothing else: its name, or for an ambiguous one like `joins.model`."""
    return f"joins.{name}" if _AMBIGUOUS_NAME.fullmatch(name) else name


def bare_name(subject: str) -> str:
    """The reverse of `column_subject` and `join_subject`."""
    return subject.split(".", 1)[-1] if _AMBIGUOUS_NAME.fullmatch(subject) else subject


def _names(value: Any) -> Any:
    """The names in `gates.accept` as a list. A trigger form gives them as one line of text, with commas."""
    if isinstance(value, bool):
        return [EVERYTHING] if value else []
    if isinstance(value, str):
        return [name.strip() for name in value.split(",") if name.strip()]
    return as_list(value)


class ColumnLimits(Section):
    """Limits for one column, in place of those for all."""

    max_drift: Share | None = None
    """1 lets the column drift freely."""
    max_missing_rise: Share | None = None
    """1 lets it go missing in any number of rows."""


class JoinLimits(Section):
    """Limits for one join, in place of those for all."""

    max_match_fall: Share | None = None
    """1 lets its match rate fall freely."""
    max_age_growth: Factor | None = None
    """Raise it for a table that is updated at odd times."""


class GateSettings(Section):
    """What stops a run with status 3. The gates are on in a file that has this section or `publish`."""

    enforce: bool = True
    """With false, what would stop the run is only a warning."""
    accept: Annotated[tuple[Text, ...], BeforeValidator(_names, json_schema_input_type=str | bool | list[str])] = ()
    """For one run, the changes that are real: names of columns and joins, `rows` for fewer or repeated rows, `model`
    for a model that loses to the published one, could not be compared with it, has older data or was rolled back, or
    `all`. A column or join that has one of those three names is written like `columns.model` or `joins.model`."""
    min_rows: Share = 0.7
    """The fewest rows, as a share of those of the published model's data."""
    max_missing_rise: Share = 0.1
    """How far a column's share of missing values may rise."""
    max_drift: Share = 0.2
    """How far a column's distribution may move, as a share of its values."""
    columns: dict[Text, ColumnLimits] = {}
    """Other limits for some columns."""
    max_match_fall: Share = 0.1
    """What share of a join's match rate may be lost. In the rows of the last two days, three times as much may."""
    max_age_growth: Factor = 3
    """How many times as old as usual the rows may be that a join matches."""
    joins: dict[Text, JoinLimits] = {}
    """Other limits for some joins."""
    metric: MetricName | None = None
    """What the model is compared by. By default its task's first metric, such as `auc` or `rmse`, or the loss of the
    objective that `train.options` names."""
    thresholds: dict[MetricName, float] = {}
    """The worst value allowed for each metric: a floor, or for a loss or an error a ceiling."""
    tolerance: Annotated[float, Field(ge=0)] = 0.01
    """By what share of the published model's metric the new one may be worse."""

    def check_metrics(self, task: str, own_settings: Mapping[str, Any]) -> None:
        """Refuse a metric that the task does not have, given its own keys of `label`, or that cannot compare models."""
        plugin = TASK_PLUGINS.named(task)
        known = plugin.metrics_for(plugin.Settings.model_validate(own_settings))
        named: list[tuple[Key, str | None]] = [(("gates", "metric"), self.metric)]
        named += [(("gates", "thresholds", name), name) for name in self.thresholds]
        for key, name in named:
            if name and name not in known:
                raise SettingError(key, f"a {task} model has no {name}; choose from {', '.join(known)}")
        if self.metric and not known[self.metric].compares:
            able = " or ".join(name for name, metric in known.items() if metric.compares)
            problem = f"a better {self.metric} does not make a better model; compare by {able}"
            raise SettingError(("gates", "metric"), f"{problem}, and give {self.metric} a limit in `gates.thresholds`")

    def check_joins(self, joins: Collection[str]) -> None:
        """Refuse limits for a join that is not among these."""
        for name in self.joins:
            if name not in joins:
                raise SettingError(("gates", "joins", name), unknown("join", name, joins))

    def drift_of(self, column: str) -> float:
        limit = self.columns.get(column, ColumnLimits()).max_drift
        return self.max_drift if limit is None else limit

    def match_fall_of(self, join: str) -> float:
        limit = self.joins.get(join, JoinLimits()).max_match_fall
        return self.max_match_fall if limit is None else limit

    def age_growth_of(self, join: str) -> float:
        return self.joins.get(join, JoinLimits()).max_age_growth or self.max_age_growth

    def accepts(self, subject: str) -> bool:
        return any(word in self.accept for word in (subject, bare_name(subject), EVERYTHING))


class EvaluateSettings(Section):
    """What evaluate measures besides the metrics."""

    slices: Texts | None = None
    """Columns by whose values the metric is broken down. By default, the three most important."""
    importance: bool = True
    """Whether to measure each column's permutation importance."""
