"""The `beam` section. Nothing in it changes a result, so it is in no cache key."""

from typing import Annotated

from pydantic import Field

from shardline.spec.base import Section, Text


class BeamSettings(Section):
    """Where the data steps run."""

    runner: str = "FnApiRunner"
    """A Beam runner. The default works in threads of the step's own process."""
    workers: Annotated[int, Field(ge=1)] | None = None
    """Threads for the default runner. By default one per core and per 700 MB of memory, up to 8."""
    options: dict[str, Text | list[Text]] = {}
    """Beam's own pipeline options, without the dashes."""

    @property
    def is_local(self) -> bool:
        return self.runner.lower().startswith("fnapi")

    @property
    def is_dask(self) -> bool:
        return self.runner.lower().startswith("dask")

    @property
    def is_dataflow(self) -> bool:
        return "dataflow" in self.runner.lower()
