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
from shardline.features.tft.to_onnx import to_onnx
from shardline.features.tft.tracing import KEY, Traced
from shardline.features.tft.wrapping import wrap
from shardline.tensors.backends import arrow
from shardline.tensors.backends.arrow import Array, Text

_SAMPLE_ROWS = 20_000


def attach(
    plan: Plan, args: list[int], traced: Traced, dataset: Dataset, survey: Survey, max_list_length: int, beam: Beam
) -> tuple[Plan, list[str]]:
    """The plan with the analysed module, and notices. `args` are its nodes for `traced.served`."""
    if shared := plan.features.keys() & traced.needs.keys():
        raise SettingError(KEY, f"gives {min(shared)!r}, which is also a declared feature")
    shapes = {input.column: input.shape for input in plan.inputs}
    served = [traced.columns[name] for name in traced.served]
    served = [replace(one, input=one.input.model_copy(update={"shape": shapes[one.input.column]})) for one in served]
    sample = _sample(plan, args, dataset, survey)
    with tempfile.TemporaryDirectory(prefix="shardline-") as scratch:
        folder = Path(scratch)
        notices = traced.notices + analyse(traced, dataset, survey.chunks["train"], plan.label.column, beam, folder)
        progress.update("wrapping the transform_fn")
        fields, padded = wrap(traced, served, sample, max_list_length, folder)
        problem = to_onnx(folder, fields, sample)
        paths = sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
        contents = {path: (folder / path).read_bytes() for path in paths}
    module = Module(args=args, fields=fields, onnx_problem=problem, paths=paths, contents=contents)
    return plan.changed(module=module), notices + padded


def _sample(plan: Plan, args: list[int], dataset: Dataset, survey: Survey) -> list[Array]:
    """The module's inputs for rows spread over a chunk, then for one of missing and one of unseen values."""
    table = max(survey.chunks["train"], key=lambda chunk: chunk.rows).read(dataset.columns(plan.columns))
    table = table.take(np.arange(0, len(table), 1 + len(table) // _SAMPLE_ROWS))
    sample = []
    for raw in arrow.run([plan.serving.values[arg].expr for arg in args], plan.feeds(table)):
        values = raw.to_numpy() if isinstance(raw, Text) else raw
        values = np.concatenate([values, values[[0, 0]]])
        values[-2], values[-1] = ("", "never seen") if isinstance(raw, Text) else (np.nan, 123_456)
        sample.append(values)
    return sample
