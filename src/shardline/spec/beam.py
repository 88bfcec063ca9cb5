"""The `beam` section. Nothing in it changes a result, so it is in no cache key."""

from typing import Annotated, Any

from pydantic import Field, field_validator

from shardline.spec.base import Problem, Section, Text, as_list
from shardline.spec.secrets import SecretReference, looks_secret


class BeamSettings(Section):
    """Where the data steps run."""

    runner: str = "FnApiRunner"
    """A Beam runner. The default works in threads of the step's own process, and starts Beam only for `options`."""
    workers: Annotated[int, Field(ge=1)] | None = None
    """Threads for the default runner. By default one per core and per 700 MB of memory, up to 8."""
    options: Annotated[dict[str, Text | list[Text] | SecretReference], Field(repr=False)] = {}
    """Beam's own pipeline options, without the dashes. For a secret, write `{env: VARIABLE}` or `{file: PATH}`."""

    @field_validator("options", mode="before")
    @classmethod
    def _plain_or_by_reference(cls, options: Any) -> Any:
        """Pydantic's own messages would repeat the value."""
        if not isinstance(options, dict):
            raise ValueError("must be a mapping from an option's name to its value")
        for name, value in options.items():
            if isinstance(value, dict):
                given = [key for key in value if value[key] is not None and key != "key"]
                if given not in (["env"], ["file"]):
                    raise Problem((name,), "must be text, a list, {env: VARIABLE} or {file: PATH}; put JSON in quotes")
        return options

    def resolved_options(self) -> dict[str, str | list[str]]:
        """The options as Beam gets them, with each secret looked up."""
        return {
            name: value.read(("beam", "options", name)) if isinstance(value, SecretReference) else value
            for name, value in self.options.items()
        }

    def typed_secrets(self) -> list[str]:
        """The names of the options that have a secret itself for a value."""
        names = []
        for name, value in self.options.items():
            texts = [] if isinstance(value, SecretReference) else as_list(value)
            if any(looks_secret(name, text) for text in texts):
                names.append(name)
        return names

    @property
    def is_local(self) -> bool:
        return self.runner.lower().startswith("fnapi")

    @property
    def in_process(self) -> bool:
        """Whether the workers are threads of the step's own process."""
        return self.is_local and self.options.get("direct_running_mode") != "multi_processing"

    @property
    def in_threads(self) -> bool:
        """Whether plain threads do the work. They give what Beam's local runner gives, and take no time to start."""
        return self.is_local and not self.options

    @property
    def is_dask(self) -> bool:
        return self.runner.lower().startswith("dask")

    @property
    def is_dataflow(self) -> bool:
        return "dataflow" in self.runner.lower()
