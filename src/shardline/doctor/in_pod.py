"""What a probe's pod runs: `python -m shardline.doctor.in_pod GPUS STEP...`.

It checks what those steps need, and leaves its findings in the pod's termination message.
"""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from pydantic import TypeAdapter

from shardline.cluster.specs import TERMINATION_LOG, TERMINATION_LOG_BYTES
from shardline.compute import process
from shardline.doctor import data
from shardline.doctor.findings import Finding, examine, failed, warning
from shardline.doctor.sources import SourceChecks, subject_of_join
from shardline.errors import InputError
from shardline.orchestration import images, transport
from shardline.registry import PluginError
from shardline.spec.database import DatabaseSettings
from shardline.spec.pipeline import Pipeline
from shardline.spec.source import SourceSettings
from shardline.steps.table import STEPS, Step
from shardline.training import cuda
from shardline.version import __version__
from shardline.wording import counted

FINDINGS = TypeAdapter(list[Finding])
VERSION_VARIABLE = "SHARDLINE_DOCTOR_VERSION"
_MOST_CHARACTERS = 500
_CHARACTERS_PER_CUT = 50


def main(gpus: str, *step_names: str) -> None:
    steps = [STEPS[name] for name in step_names]
    Path(TERMINATION_LOG).write_bytes(as_message(list(_check(steps, int(gpus)))))


def as_message(findings: Sequence[Finding]) -> bytes:
    """The findings as JSON, with their texts cut until it fits a termination message."""
    for length in range(_MOST_CHARACTERS, -1, -_CHARACTERS_PER_CUT):
        shortened = [finding.model_copy(update={"text": finding.text[:length]}) for finding in findings]
        message = FINDINGS.dump_json(shortened)
        if len(message) <= TERMINATION_LOG_BYTES:
            break
    return message


def count_gpus(framework: str) -> int:
    """How many GPUs the framework can use. It runs in a process of its own, as a worker does."""
    if framework == "torch":
        import torch

        return torch.cuda.device_count() if torch.cuda.is_available() else 0
    import tensorflow as tf

    return len(tf.config.list_physical_devices("GPU"))


def _check(steps: Sequence[Step], gpus: int) -> Iterator[Finding]:
    try:
        pipeline = transport.unpacked(os.environ[transport.PIPELINE_VARIABLE])
    except PluginError as error:
        yield failed("image", error)
        return

    yield examine("image", lambda: _try_image(pipeline, steps))
    yield data.root(pipeline)
    if any(step.publishes for step in steps):
        yield data.repository(pipeline)
    yield from _check_sources(pipeline, steps)
    if pipeline.tracking.mlflow:
        yield data.tracker(pipeline)
    if gpus:
        yield examine("GPUs", lambda: _try_gpus(pipeline, gpus))


def _check_sources(pipeline: Pipeline, steps: Sequence[Step]) -> Iterator[Finding]:
    checks = SourceChecks(pipeline)
    sections = [step.source_section for step in steps]
    if "source" in sections:
        yield _unless_only_airflow_can("source", pipeline.source, checks.source)
    if "joins" in sections:
        for name, join in pipeline.joins.items():
            yield _unless_only_airflow_can(subject_of_join(name), join.source, partial(checks.join, name))


def _unless_only_airflow_can(subject: str, source: SourceSettings, check: Callable[[], Finding]) -> Finding:
    password = source.part(DatabaseSettings).password
    if password and password.airflow_connection:
        return warning(subject, "not checked, since only Airflow has its password")
    return check()


def _try_image(pipeline: Pipeline, steps: Sequence[Step]) -> str:
    wanted = os.environ[VERSION_VARIABLE]
    if wanted != __version__:
        raise InputError(f"it has Shardline {__version__}, not {wanted}; build it again, or mend `resources.tag`")
    for step in steps:
        needs = images.needs_of(step, pipeline)
        for library, need in images.LIBRARIES.items():
            if need in needs and not find_spec(library):
                remedy = f"use {images.default_image(step, pipeline)}, or build on it"
                raise InputError(f"it lacks {need}, which {step.name} needs; {remedy}")
        for format in images.formats_needed_by(step, pipeline):
            format.check_installed()
    return f"it has Shardline {__version__}"


def _try_gpus(pipeline: Pipeline, gpus: int) -> str:
    settings = pipeline.train.model_copy(update={"gpus_per_worker": gpus})
    [usable] = process.call_together(
        "shardline.doctor.in_pod:count_gpus",
        {"the count of GPUs": [settings.framework]},
        environment=cuda.loader_environment(settings),
    )
    if usable < gpus:
        problem = f"the pod holds {counted(gpus, 'GPU')}, and {settings.framework} can use {usable or 'none'}"
        raise InputError(f"{problem}; check the node's driver against docs/reference/images.md")
    return f"{settings.framework} can use {counted(usable, 'GPU')}"


if __name__ == "__main__":
    main(*sys.argv[1:])
