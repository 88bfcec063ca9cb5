"""From a column to a fitted `Label`: checking it, surveying its values, and choosing the task that fits them."""

from collections import Counter
from collections.abc import Collection, Mapping
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from shardline.compute import arrays
from shardline.errors import SettingError, unknown
from shardline.spec.features import LabelSettings
from shardline.tasks import moments, sets
from shardline.tasks.base import TASKS, Task
from shardline.tasks.label import Label
from shardline.tasks.regression import Regression
from shardline.tasks.survey import MOST_CLASSES, MOST_GUESSED_CLASSES, LabelSurvey, SetSurvey
from shardline.tasks.values import is_labelled
from shardline.tensors import inputs
from shardline.tensors.statistics import Counts

Summary = dict[str, Any]
"""Plain data about the labels of one chunk, which Beam can carry."""

_KEY = ("label",)
_WEIGHT_KEY = ("label", "weight")
_GROUP_KEY = ("label", "group")


def check(settings: LabelSettings, schema: pa.Schema, unseen: Collection[str] = ()) -> None:
    """Refuse a label, weight or group whose column is absent or of a wrong type. `unseen` columns have no type yet."""
    if settings.column not in schema.names:
        raise SettingError((*_KEY, "column"), unknown("column", settings.column, schema.names))
    _check_type(settings, schema.field(settings.column).type, is_seen=settings.column not in unseen)
    if settings.weight:
        _check_weight(settings.weight, schema, unseen)
    for column in settings.grouped_by:
        _check_group(column, schema)


def _check_group(column: str, schema: pa.Schema) -> None:
    if column not in schema.names:
        raise SettingError(_GROUP_KEY, unknown("column", column, schema.names))
    arrow_type = schema.field(column).type
    if not inputs.is_scalar(arrow_type):
        raise SettingError(_GROUP_KEY, f"column {column!r} is {arrow_type}; a group is named by a number or a text")


def _check_type(settings: LabelSettings, arrow_type: pa.DataType, is_seen: bool) -> None:
    found = f"column {settings.column!r} is {arrow_type}"
    is_set = sets.is_set_type(arrow_type)
    if not inputs.is_scalar(arrow_type) and not is_set:
        hint = "; a list must be of texts or of integers" if arrays.is_list(arrow_type) else ""
        raise SettingError(_KEY, f"{found}, which cannot be a label{hint}")
    if not settings.task or not is_seen:
        return
    task = TASKS[settings.task]
    if is_set and not task.takes_sets:
        able = " or ".join(name for name, other in TASKS.items() if other.takes_sets)
        raise SettingError((*_KEY, "task"), f"{found}, and {task.name} takes one value in each row; use {able}")
    task.check_type(settings.part(task.Settings), settings.column, arrow_type)


def _check_weight(column: str, schema: pa.Schema, unseen: Collection[str]) -> None:
    if column not in schema.names:
        raise SettingError(_WEIGHT_KEY, unknown("column", column, schema.names))
    arrow_type = schema.field(column).type
    if column not in unseen and not _is_number(arrow_type):
        raise SettingError(_WEIGHT_KEY, f"column {column!r} is {arrow_type}, and weights are numbers")


def _is_number(arrow_type: pa.DataType) -> bool:
    layout = inputs.describe(arrow_type)
    return layout is not None and not layout.shape and layout.element in ("float", "int", "bool")


def unfitted(column: str) -> Label:
    """A label with which features can be checked before any value has been read."""
    return Label(column=column, task=Regression.name)


def summarise(values: pa.Array, settings: LabelSettings) -> Summary:
    """Of one chunk's labels, as `LabelColumn.read` gives them."""
    labels = values.filter(is_labelled(values))
    if arrays.is_list(labels.type):
        summary = _summary_of_sets(labels, unlabelled=values.null_count)
    else:
        summary = _summary_of_values(labels, settings)
    if settings.task:
        summary["own"] = TASKS[settings.task].summarise(labels)
    return summary


def _summary_of_sets(lists: pa.Array, unlabelled: int) -> Summary:
    rows_by_class = sets.rows_by_class(lists)
    lengths = pc.list_value_length(sets.canonical(lists)).to_numpy()
    return {
        "rows": len(lists),
        "listed": len(rows_by_class) <= MOST_CLASSES,
        "classes": dict(islice(rows_by_class.items(), MOST_CLASSES)),
        "sets": {
            "unlabelled": unlabelled,
            "empty": int((lengths == 0).sum()),
            "repeats": len(lists.flatten().drop_null()) > int(lengths.sum()),
        },
    }


def _summary_of_values(values: pa.Array, settings: LabelSettings) -> Summary:
    is_numeric = not arrays.is_text(values.type)
    most = _most_distinct_numbers(settings) if is_numeric else MOST_CLASSES
    is_listed = len(values.unique()) <= most
    return {
        "rows": len(values),
        "listed": is_listed,
        "classes": _commonest(values, most) if is_listed or not is_numeric else {},
        "numbers": moments.summarise(inputs.as_numbers(values)) if is_numeric else None,
    }


def _most_distinct_numbers(settings: LabelSettings) -> int:
    if settings.task is None:
        return MOST_GUESSED_CLASSES
    return max(MOST_GUESSED_CLASSES, TASKS[settings.task].most_distinct_numbers)


def _commonest(values: pa.Array, most: int) -> dict[str, int]:
    """The rows of each of the commonest values, by its text."""
    statistic = Counts([])
    counts = statistic.merge(statistic.summarise(inputs.as_text(values)))
    commonest = counts.sort_by([("count", "descending")]).slice(0, most)
    return dict(zip(commonest["value"].to_pylist(), commonest["count"].to_pylist(), strict=True))


def fit(
    settings: LabelSettings, arrow_type: pa.DataType, summaries: Mapping[str, list[Summary]]
) -> tuple[Label, list[str]]:
    """The label and warnings, from the summaries by split."""
    if not any(summary["rows"] for summary in summaries["train"]):
        raise SettingError(_KEY, f"column {settings.column!r} has no value in the train split")
    survey = _survey(settings.column, arrow_type, summaries)
    if not survey.sets and survey.is_listed and len(survey.train_rows_by_value) == 1:
        (value,) = survey.train_rows_by_value
        where = "row" if len(survey.rows_by_value) == 1 else "row of the train split"
        raise one_class(settings.column, value, where)
    task = _chosen_task(settings, survey)
    label, warnings = task.fit(settings, survey)
    own_settings = settings.part(task.Settings).model_dump(mode="json")
    return label.model_copy(update={"settings": own_settings}), warnings


def one_class(column: str, value: object, where: str = "row") -> SettingError:
    return SettingError(_KEY, f"column {column!r} has one class, {value!r}, in every {where}; a model needs two")


def _survey(column: str, arrow_type: pa.DataType, summaries: Mapping[str, list[Summary]]) -> LabelSurvey:
    of_train = summaries["train"]
    of_all_splits = [summary for split in summaries.values() for summary in split]
    is_set = "sets" in of_train[0]
    is_numeric = not is_set and not arrays.is_text(arrow_type)
    return LabelSurvey(
        column=column,
        rows_by_value=_rows_by_value(of_all_splits),
        train_rows_by_value=_rows_by_value(of_train),
        is_listed=all(summary["listed"] for summary in of_all_splits),
        moments=moments.merge([summary["numbers"] for summary in of_train]) if is_numeric else None,
        sets=_survey_of_sets(of_train, of_all_splits) if is_set else None,
        own_summaries=[summary.get("own") for summary in of_train],
    )


def _survey_of_sets(of_train: list[Summary], of_all_splits: list[Summary]) -> SetSurvey:
    return SetSurvey(
        train_rows=sum(summary["rows"] for summary in of_train),
        unlabelled_rows=sum(summary["sets"]["unlabelled"] for summary in of_all_splits),
        empty_rows=sum(summary["sets"]["empty"] for summary in of_all_splits),
        has_repeats=any(summary["sets"]["repeats"] for summary in of_all_splits),
    )


def _rows_by_value(summaries: list[Summary]) -> Counter[str]:
    rows: Counter[str] = Counter()
    for summary in summaries:
        rows.update(summary["classes"])
    return rows


def _chosen_task(settings: LabelSettings, survey: LabelSurvey) -> type[Task]:
    if settings.task:
        return TASKS[settings.task]
    precedences = {task: task.precedence for task in TASKS.values() if task.precedence is not None}
    able = [task for task in precedences if task.takes_sets == bool(survey.sets)]
    suited = [task for task in able if task.suits(settings, survey)]
    return max(suited, key=lambda task: precedences[task])
