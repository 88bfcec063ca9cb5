"""Which of Shardline's images runs a step: the smallest that has all that the step needs.

Model families, export formats and databases each say what they need. This module knows only what the images hold.
"""

from collections.abc import Iterable
from enum import StrEnum

from shardline.export.base import ExportFormat, format_named
from shardline.orchestration import step_sources
from shardline.orchestration.step_sources import StepSource
from shardline.spec.export import SCORING_FORMATS, candidates, format_libraries
from shardline.spec.pipeline import Pipeline
from shardline.spec.resources import ResourceSettings
from shardline.steps.table import NO_SOURCE, Step


class Need(StrEnum):
    """What not every image has."""

    ONNX = "ONNX Runtime, LightGBM and scikit-learn"
    DRIVERS = "the libraries for databases and table formats"
    TENSORFLOW = "TensorFlow"
    CUDA = "NVIDIA's libraries"
    TORCH = "PyTorch"
    DATAFLOW = "the Dataflow client"
    NETWORK_WRITERS = "coremltools and gguf"
    JPMML = "the `pmml` extra with Java"
    MLEAP = "the `mleap` extra with its jars"


IMAGES: dict[str, set[Need]] = {
    "data": set(),
    "onnx": {Need.ONNX},
    "databases": {Need.ONNX, Need.DRIVERS},
    "tensorflow": {Need.ONNX, Need.TENSORFLOW, Need.DATAFLOW, Need.NETWORK_WRITERS},
    "tensorflow-cuda": {Need.ONNX, Need.TENSORFLOW, Need.DATAFLOW, Need.NETWORK_WRITERS, Need.CUDA},
    "torch": {Need.ONNX, Need.TORCH, Need.NETWORK_WRITERS, Need.CUDA},
}
"""What each has, from the smallest to the largest."""

LIBRARIES = {"onnxruntime": Need.ONNX, "tensorflow": Need.TENSORFLOW, "torch": Need.TORCH}
"""The need that each library stands for, by the name that imports it. Any step with a model gets the first."""

FORMAT_EXTRAS = {
    "coreml": Need.NETWORK_WRITERS,
    "gguf": Need.NETWORK_WRITERS,
    "litert": Need.TENSORFLOW,
    "mleap": Need.MLEAP,
    "pmml": Need.JPMML,
}
"""The need that the extra of each export format stands for."""

_EXTRAS_IN_EVERY_IMAGE = ("postgresql",)
_GPU_FRAMEWORKS = {Need.TENSORFLOW, Need.TORCH}


def default_image(step: Step, pipeline: Pipeline) -> str:
    """The full name of the image that suits the step best."""
    return pipeline.resources.image_named(_best_kind(needs_of(step, pipeline)))


def generic_image(step: Step) -> str:
    """An image for a component that has no pipeline yet. It can run the step for any TensorFlow model."""
    return ResourceSettings().image_named("tensorflow") if step.model_work else smallest_image()


def smallest_image() -> str:
    return ResourceSettings().image_named(_best_kind(set()))


def unmet_needs(step: Step, pipeline: Pipeline) -> str | None:
    """A warning, if the file names no image for the step and none of Shardline's can run it."""
    needs = needs_of(step, pipeline)
    kind = _best_kind(needs)
    lacking = sorted(needs - IMAGES[kind])
    if not lacking or pipeline.resources.of(step.name).image:
        return None
    return (
        f"{step.name} also needs {' and '.join(lacking)}, which shardline-{kind} lacks; "
        f"build on that image, and name yours in `resources.steps.{step.name}.image`"
    )


def needs_of(step: Step, pipeline: Pipeline) -> set[Need]:
    needs = set()
    if step.model_work:
        needs |= {Need.ONNX} | _model_needs(step, pipeline)
    for format in formats_needed_by(step, pipeline):
        if format.extra and format.extra.name in FORMAT_EXTRAS:
            needs.add(FORMAT_EXTRAS[format.extra.name])
    if step.fits_features and pipeline.features.module:
        needs.add(Need.TENSORFLOW)
    if any(_needs_drivers(source) for source in step_sources.read_by(step, pipeline)):
        needs.add(Need.DRIVERS)
    if step.runs_on_beam and pipeline.beam.is_dataflow:
        needs.add(Need.DATAFLOW)
    return needs


def formats_needed_by(step: Step, pipeline: Pipeline) -> list[ExportFormat]:
    """Those that must be installed for the step. Train asks for them too, unless its workers have their own pods."""
    trains_in_its_pod = step.trains and pipeline.train.launcher == "local"
    if step.model_work == "export" or trains_in_its_pod:
        return [format_named(name) for name in pipeline.export]
    return []


def _best_kind(needs: set[Need]) -> str:
    """The smallest of the images that lack the least."""
    return min(IMAGES, key=lambda kind: len(needs - IMAGES[kind]))


def _model_needs(step: Step, pipeline: Pipeline) -> set[Need]:
    if step.model_work == "score":
        return _scoring_needs(pipeline)

    needs = set()
    for settings in candidates(pipeline.train, pipeline.export):
        needs |= _needs_for(settings.family.libraries)
    if step.trains:
        # Workers in pods of their own take the step's image.
        on_gpus = pipeline.train.gpus_per_worker or pipeline.resources.of(step.name).gpus
        if on_gpus and needs & _GPU_FRAMEWORKS:
            needs.add(Need.CUDA)
        return needs

    # Only a plan itself tells whether it was fitted with a module. No image has both frameworks to allow for that.
    features = pipeline.features
    if features.module or (features.plan and Need.TORCH not in needs):
        needs.add(Need.TENSORFLOW)
    return needs | _needs_for(format_libraries(pipeline.export))


def _scoring_needs(pipeline: Pipeline) -> set[Need]:
    # Settings with no source are a lone step's, and say nothing of the model that it will be given.
    if pipeline.source.uri == NO_SOURCE["source.uri"]:
        return _needs_for(format_libraries(SCORING_FORMATS))
    for name in SCORING_FORMATS:
        if name in pipeline.export:
            return _needs_for(format_libraries([name]))
    return _needs_for(format_libraries(pipeline.export))


def _needs_for(libraries: Iterable[str]) -> set[Need]:
    """A library that no image has belongs to an outside plug-in, of which `required_plugins.warnings_of` warns."""
    return {LIBRARIES[library] for library in libraries if library in LIBRARIES}


def _needs_drivers(source: StepSource) -> bool:
    """Whether it is a Delta Lake or Iceberg table, or a database whose driver not every image has."""
    database = source.database
    if database and database.extra and database.extra.name not in _EXTRAS_IN_EVERY_IMAGE:
        return True
    return source.may_be_lakehouse_table
