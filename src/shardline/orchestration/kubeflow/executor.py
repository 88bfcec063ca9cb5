"""The JSON documents through which KFP's launcher and a container talk: the executor's input and its output."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from shardline.errors import InputError
from shardline.store import files

# Where the launcher keeps an artifact within the container, by the scheme of its URI.
_MOUNTS = {"gs://": "/gcs/", "minio://": "/minio/", "s3://": "/s3/"}

KfpArtifact = Mapping[str, Any]


@dataclass(frozen=True)
class Request:
    """What a task is given, and where it is to leave its outputs."""

    values: Mapping[str, Any]
    inputs: Mapping[str, KfpArtifact]
    outputs: Mapping[str, KfpArtifact]
    parameter_files: Mapping[str, str]
    output_file: str

    @classmethod
    def parse(cls, executor_input: str) -> Self:
        try:
            document = json.loads(executor_input, parse_float=_int_if_whole)
            inputs = document["inputs"]
            outputs = document["outputs"]
            return cls(
                parameter_files={name: output["outputFile"] for name, output in outputs["parameters"].items()},
                values=inputs["parameterValues"],
                inputs=_artifacts(inputs),
                outputs=_artifacts(outputs),
                output_file=outputs["outputFile"],
            )
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"--kfp takes the executor input that KFP makes for a component: {error!r}") from None

    def answer(self, parameters: Mapping[str, str | bool], metadata: Mapping[str, Mapping[str, Any]]) -> None:
        """Write the output parameters, and the metadata of each output artifact whose files were written."""
        for name, value in parameters.items():
            text = value if isinstance(value, str) else json.dumps(value)
            files.write(self.parameter_files[name], text.encode())
        artifacts = {}
        for name, output in self.outputs.items():
            if name in metadata:
                artifact = {"name": output.get("name", name), "uri": output["uri"], "metadata": metadata[name]}
                artifacts[name] = {"artifacts": [artifact]}
        files.write(self.output_file, files.to_json({"artifacts": artifacts, "parameterValues": parameters}))


def local_path(artifact: KfpArtifact) -> Path:
    """Where an artifact's files are within the container."""
    uri = artifact.get("customPath") or artifact["uri"]
    for scheme, folder in _MOUNTS.items():
        if uri.startswith(scheme):
            return Path(folder + uri.removeprefix(scheme))
    return Path(uri)


def _artifacts(section: Mapping[str, Any]) -> dict[str, KfpArtifact]:
    """The artifacts by name. KFP gives a list for each, which is empty for an optional input that was left out."""
    lists = section.get("artifacts", {})
    return {name: listed["artifacts"][0] for name, listed in lists.items() if listed.get("artifacts")}


def _int_if_whole(text: str) -> int | float:
    """Read a number. KFP writes all of them as floats."""
    value = float(text)
    return int(value) if value.is_integer() else value
