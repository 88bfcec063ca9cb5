"""Which of Shardline's images runs a step: the smallest that has all that the step needs."""

from enum import StrEnum

from shardline.spec.formats import IN_TENSORFLOW, candidates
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


IMAGES: dict[str, set[Need]] = {
    "data": set(),
    "onnx": {Need.ONNX},
    "databases": {Need.ONNX, Need.DRIVERS},
    "tensorflow": {Need.ONNX, Need.TENSORFLOW, Need.DATAFLOW},
    "tensorflow-cuda": {Need.ONNX, Need.TENSORFLOW, Need.DATAFLOW, Need.CUDA},
    "torch": {Need.ONNX, Need.TORCH, Need.CUDA},
}
"""What each has, from the smallest to the largest."""

_DATABASES_IN_EVERY_IMAGE = ("duckdb:", "postgres:", "postgresql:")
_ON_BEAM = ("ingest", "validate", "transform", "evaluate", "predict")
_FRAMEWORKS = {"tensorflow": Need.TENSORFLOW, "torch": Need.TORCH}


def default_image(step: Step, pipeline: Pipeline | None = None) -> str:
    """The image's full name. Without a pipeline, it is one that can run the step for any TensorFlow model."""
    if pipeline is None:
        return _full_name("tensorflow" if step.model_work else "data", ResourceSettings())
    return _full_name(_best_kind(needs_of(step, pipeline)), pipeline.resources)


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


def _full_name(kind: str, resources: ResourceSettings) -> str:
    return f"{resources.registry}/shardline-{kind}:{resources.tag}"


def _best_kind(needs: set[Need]) -> str:
    """The first of those that lack the least."""
    return min(IMAGES, key=lambda kind: len(needs - IMAGES[kind]))


def needs_of(step: Step, pipeline: Pipeline) -> set[Need]:
    needs = _model_needs(step, pipeline)
    if step.model_work:
        needs.add(Need.ONNX)
    if _reads_other_database(step, pipeline) or _reads_table(step, pipeline):
        needs.add(Need.DRIVERS)
    if pipeline.beam.is_dataflow and step.name in _ON_BEAM:
        needs.add(Need.DATAFLOW)
    return needs


def _model_needs(step: Step, pipeline: Pipeline) -> set[Need]:
    features = pipeline.features
    libraries = [settings.library for settings in candidates(pipeline.train, pipeline.export)]
    frameworks = {_FRAMEWORKS[library] for library in libraries if library in _FRAMEWORKS}

    if step.name == "transform" and features.module:
        return {Need.TENSORFLOW}
    if step.name == "train":
        # Workers in pods of their own take the train step's image.
        on_gpus = pipeline.train.gpus_per_worker or pipeline.resources.of("train").gpus
        return frameworks | {Need.CUDA} if frameworks and on_gpus else frameworks
    if step.name == "export":
        # Only the plan itself tells whether it was fitted with a module.
        may_have_module = features.module or (features.plan and Need.TORCH not in frameworks)
        if may_have_module or IN_TENSORFLOW.intersection(pipeline.export):
            return frameworks | {Need.TENSORFLOW}
        return frameworks
    if step.name in ("evaluate", "predict"):
        # Settings with no source are a lone step's, and say nothing of the model that it will be given.
        unknown_model = pipeline.source.uri == NO_SOURCE["source.uri"]
        if unknown_model or "onnx" not in pipeline.export:
            return {Need.TENSORFLOW}
    return set()


def _reads_table(step: Step, pipeline: Pipeline) -> bool:
    """A batch to score is taken for a Delta Lake or Iceberg table if the training source is one."""
    source = pipeline.source
    if step.name == "predict" and pipeline.predict:
        batch = source.model_copy(update={"uri": pipeline.predict.uri, **pipeline.predict.source})
        return source.names_lakehouse_table or batch.names_lakehouse_table
    return step.name == "ingest" and source.names_lakehouse_table


def _reads_other_database(step: Step, pipeline: Pipeline) -> bool:
    source = pipeline.source
    uri = source.uri
    is_database = bool(source.query or source.table)
    if step.name == "predict" and pipeline.predict:
        # It is read with the settings of the training source, unless it has its own.
        uri = pipeline.predict.uri
        same_scheme = uri.partition(":")[0] == source.uri.partition(":")[0]
        is_database = (is_database and same_scheme) or bool({"query", "table"} & pipeline.predict.source.keys())
    elif step.name != "ingest":
        return False
    return is_database and not uri.startswith(_DATABASES_IN_EVERY_IMAGE)
