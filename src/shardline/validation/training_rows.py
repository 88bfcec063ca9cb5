"""Profiling the artifact that a model learns from: that of ingest, or of join."""

from collections.abc import Mapping
from dataclasses import replace

from shardline.compute.beam import Beam
from shardline.compute.dataset import Dataset
from shardline.store.artifact import Artifact
from shardline.store.cache import Attempt
from shardline.store.details import JoinDetails, JoinResult
from shardline.tasks.label_column import LabelColumn
from shardline.tensors import inputs
from shardline.validation.profile import JoinProfile
from shardline.validation.profiling import Profiled, profile
from shardline.validation.summaries import kind_of


def profile_of(rows: Artifact, label: LabelColumn, beam: Beam, attempt: Attempt | None) -> Profiled:
    profiled = profile(Dataset.of(rows), label, beam, attempt, clock_of(rows))
    joins = join_profiles(rows.manifest.details_as(JoinDetails).joins)
    return replace(profiled, profile=profiled.profile.model_copy(update={"joins": joins}))


def join_profiles(results: Mapping[str, JoinResult]) -> dict[str, JoinProfile]:
    return {name: JoinProfile.model_validate(result, from_attributes=True) for name, result in results.items()}


def clock_of(rows: Artifact) -> str | None:
    """The column that tells when a row happened: `split.time`, a join's `at`, or else the first column of times."""
    schema = Dataset.of(rows).schema
    times = [field.name for field in schema if inputs.is_scalar(field.type) and kind_of(field.type) == "time"]
    settings = rows.manifest.settings
    declared = [settings["split"].get("time"), *(join.get("at") for join in settings.get("joins", {}).values())]
    return next((name for name in [*declared, *times] if name in times), None)
