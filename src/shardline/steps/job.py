"""What each step implements: from settings and input artifacts to the files of one artifact."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from importlib import metadata
from typing import Any, ClassVar

from shardline import registry
from shardline.spec.pipeline import Pipeline
from shardline.store.artifact import Artifact, File
from shardline.store.cache import Attempt
from shardline.store.details import Details
from shardline.store.repository import Repository, Version
from shardline.store.verdict import Check
from shardline.version import __version__


@dataclass(frozen=True)
class Outcome:
    """What a job made. It becomes the artifact's manifest."""

    files: list[File]
    summary: str
    """What came of the step, in a few words."""
    rows: dict[str, int] = field(default_factory=dict)
    """Rows by split."""
    dropped: dict[str, int] = field(default_factory=dict)
    """Rows that were read and are in no split, by cause."""
    details: Details = field(default_factory=Details)
    notices: list[str] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    """Signs that the result may be wrong. A notice only says what was done."""
    more_inputs: Mapping[str, Artifact] = field(default_factory=dict)
    """Artifacts that the job itself found or made, and then read."""
    inherited_settings: Mapping[str, Any] = field(default_factory=dict)
    """The settings of an input, in whose place later steps take this artifact."""


class Job(ABC):
    """One step's work on given inputs. The constructor checks the settings, and writes nothing."""

    recorded_packages: ClassVar[tuple[str, ...]] = ("apache-beam", "duckdb", "numpy", "pyarrow")
    """The packages whose versions the manifest records."""
    resumable: ClassVar[bool] = False
    """Whether a later attempt can use what a failed one wrote."""

    def __init__(self, pipeline: Pipeline, inputs: Mapping[str, Artifact]) -> None:
        self.pipeline = pipeline
        self.inputs = inputs

    def identity(self) -> Any:
        """Plain data about whatever decides the result, besides the step's sections and inputs."""
        return None

    def uses_published(self) -> bool:
        """Whether the result depends on `published`, which then is part of the cache key."""
        return False

    @cached_property
    def published(self) -> Version | None:
        """The version that is being served, if there is one."""
        if self.pipeline.publish is None:
            return None
        return Repository.of(self.pipeline).current()

    def is_still_valid(self, artifact: Artifact) -> bool:
        """Whether a cached artifact is still true. It may not be for a step that acts outside the root."""
        return True

    def check_settings_against(self, cached: Artifact) -> None:  # noqa: B027
        """Make the checks of `run` on settings that are not in the cache key, since it is not going to run."""

    @abstractmethod
    def run(self, attempt: Attempt) -> Outcome:
        """Write the artifact's files into the attempt's folder."""

    def versions(self) -> dict[str, str]:
        """The installed versions of Shardline, of the job's libraries and of the packages that add plug-ins."""
        versions = {"shardline": __version__}
        for name in self.recorded_packages:
            try:
                versions[name] = metadata.version(name)
            except metadata.PackageNotFoundError:
                continue
        return versions | registry.outside_packages()
