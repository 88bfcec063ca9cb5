"""Takes the metadata of shardline-skinny from that of shardline, so that the two cannot drift apart."""

import tomllib
from pathlib import Path
from typing import Any

from hatchling.metadata.plugin.interface import MetadataHookInterface
from packaging.requirements import Requirement

_SHARED = ("classifiers", "entry-points", "requires-python", "scripts")


class SkinnyMetadata(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        pyproject = Path(self.root).parent / "pyproject.toml"
        full = tomllib.loads(pyproject.read_text(encoding="utf-8"))["project"]
        requirements = {Requirement(text).name: text for text in full["dependencies"]}

        for key in _SHARED:
            metadata[key] = full[key]
        metadata["dependencies"] = [requirements[name] for name in self.config["dependencies"]]
        metadata["optional-dependencies"] = {
            extra: full["optional-dependencies"][extra] for extra in self.config["extras"]
        }
