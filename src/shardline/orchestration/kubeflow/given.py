"""The settings that one component is given: what they may leave out, and what cannot work in a container."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from shardline import progress
from shardline.errors import InputError
from shardline.orchestration import transport
from shardline.orchestration.tasks import unshared
from shardline.spec import loading
from shardline.spec.pipeline import Pipeline
from shardline.steps.table import Step
from shardline.store import files

_DEFAULT_ROOT = Pipeline.model_fields["root"].default
_GIVE_A_ROOT = 'pass root="s3://bucket/folder" (or gs://, or a folder on a volume), or set `root` in the pipeline file'


def is_file_name(text: str) -> bool:
    """Whether the input `pipeline` is a relative path, which means nothing in a container."""
    return bool(re.fullmatch(r"[^/:\n][^:\n]*\.(ya?ml|json)", text))


def before_the_run(step: Step, pipeline: os.PathLike[str] | str | Mapping[str, Any], sourced: bool) -> Pipeline:
    """From a file on this machine, or from a mapping. `sourced` is whether an input gives the source."""
    if isinstance(pipeline, Mapping):
        return loading.from_mapping(pipeline, _stand_ins(step, pipeline, sourced))
    return loading.load(pipeline, _stand_ins(step, _peek(os.fspath(pipeline), is_uri=True), sourced))


def in_the_container(step: Step, text: str, overrides: loading.Overrides) -> Pipeline:
    if is_file_name(text):
        advice = f'pass its text, as in pipeline=Path("{text}").read_text(), or its URI in an object store'
        raise InputError(f"the container cannot see your file {text}; {advice}")
    document = _peek(text, is_uri=bool(re.fullmatch(r"(\w+://|/).*", text)))
    return transport.unpacked(text, {**_stand_ins(step, document, sourced=False), **overrides})


def _peek(text: str, is_uri: bool) -> Any:
    """The document, or None if something is wrong with it, which loading it then explains."""
    with suppress(InputError, OSError, UnicodeDecodeError):
        return loading.parse_yaml(files.read(text).decode("utf-8-sig") if is_uri else text, "")
    return None


def _stand_ins(step: Step, document: Any, sourced: bool) -> dict[str, str]:
    """Values for the required settings which the document lacks and the step has no use for."""
    if not isinstance(document, Mapping):
        return {}
    stand_ins, source = {}, document.get("source") or {}
    if step.output == "dataset" and "name" not in document:  # A model carries the name, and is published under it.
        stand_ins["name"] = "unnamed"
    if (sourced or "source" not in step.sections) and isinstance(source, Mapping) and "uri" not in source:
        stand_ins["source.uri"] = "none:"
    return stand_ins


def require_root(step: Step, pipeline: Pipeline) -> None:
    if Path(unshared(pipeline).get("root", "")).name == _DEFAULT_ROOT:
        raise InputError(f"{step.name} has no root, so its files would be lost with its container; {_GIVE_A_ROOT}")


def check_root(step: Step, pipeline: Pipeline) -> None:
    """In the container, where a volume shows as a mount point."""
    root = files.local_path(pipeline.root_uri)
    if root is None or any(map(os.path.ismount, [root, *root.parents][:-1])):
        return
    require_root(step, pipeline)
    progress.watcher().notice(f"the root {root} is on no volume, so no other container can read it; {_GIVE_A_ROOT}")
