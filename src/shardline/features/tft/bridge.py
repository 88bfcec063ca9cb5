"""From a traced `preprocessing_fn` to the part of a plan that runs it."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from shardline import progress
from shardline.compute.beam import Beam
from shardline.compute.dataset import Dataset
from shardline.errors import SettingError
from shardline.features.module import Module
from shardline.features.plan import Plan
from shardline.features.survey import Survey
from shardline.features.tft.analysis import analyse
from shardline.features.tft.columns import Column
from shardline.features.tft.to_onnx import to_onnx
from shardline.features.tft.tracing import KEY, Traced
from shardline.features.tft.wrapping import wrap
from shardline.tensors.backends import arrow
from shardline.tensors.backends.arrow import Array, Text

_SAMPLE_ROWS = 20_000
_UNSEEN_TEXT = "never seen"
_UNSEEN_NUMBER = 123_456


def attach(
    plan: Plan, args: list[int], traced: Traced, dataset: Dataset, survey: Survey, max_list_length: int, beam: Beam
) -> tuple[Plan, list[str]]:
    """The plan with the analysed module, and notices. `args` are its nodes for `traced.served`."""
    shared_names = plan.features.keys() & traced.needs.keys()
    if shared_names:
        raise SettingError(KEY, f"gives {min(shared_names)!r}, which is also a declared feature")
    sample = _sample(plan, args, dataset, survey)
    with tempfile.TemporaryDirectory(prefix="shardline-") as scratch:
        folder = Path(scratch)
        analysis_notices = analyse(traced, dataset, survey.chunks["train"], plan.label, beam, folder)
        survey.parts.record_new(part.name for part in survey.train_parts)
        progress.update("wrapping the transform_fn")
        fields, padding_notices = wrap(traced, _served_columns(plan, traced), sample, max_list_length, folder)
        problem = to_onnx(folder, fields, sample)
        paths = sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
        contents = {path: (folder / path).read_bytes() for path in paths}
    module = Module(args=args, fields=fields, onnx_problem=problem, paths=paths, contents=contents)
    return plan.changed(module=module), [*traced.notices, *analysis_notices, *padding_notices]


def _served_columns(plan: Plan, traced: Traced) -> list[Column]:
    """The columns that a model feeds to the module, with the list lengths that the plan has fitted."""
    shapes = {input.column: input.shape for input in plan.inputs}
    columns = []
    for name in traced.served:
        column = traced.columns[name]
        columns.append(replace(column, input=column.input.model_copy(update={"shape": shapes[name]})))
    return columns


def _sample(plan: Plan, args: list[int], dataset: Dataset, survey: Survey) -> list[Array]:
    """The module's inputs for rows spread over a chunk, then for one of missing and one of unseen values."""
    largest_chunk = max(survey.chunks["train"], key=lambda chunk: chunk.rows)
    table = largest_chunk.read(dataset.columns(plan.columns))
    stride = 1 + len(table) // _SAMPLE_ROWS
    table = table.take(np.arange(0, len(table), stride))
    tensors = arrow.run([plan.serving.values[arg].expr for arg in args], plan.feeds(table))
    return [_with_missing_and_unseen(tensor) for tensor in tensors]


def _with_missing_and_unseen(tensor: Array | Text) -> Array:
    values = tensor.to_numpy() if isinstance(tensor, Text) else tensor
    fills = ["", _UNSEEN_TEXT] if isinstance(tensor, Text) else [np.nan, _UNSEEN_NUMBER]
    added_rows = [np.full_like(values[:1], fill) for fill in fills]
    return np.concatenate([values, *added_rows])
