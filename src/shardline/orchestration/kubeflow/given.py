"""What a component may be given that cannot work in a container."""

import os
import re
from collections.abc import Mapping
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


def in_the_container(step: Step, text: str, overrides: loading.Overrides) -> Pipeline:
    if is_file_name(text):
        advice = f'pass its text, as in pipeline=Path("{text}").read_text(), or its URI in an object store'
        raise InputError(f"the container cannot see your file {text}; {advice}")
    return transport.unpacked(text, overrides, defaults=step.stand_ins)


def refuse_minio(values: Mapping[str, Any]) -> None:
    """KFP's launcher knows where that store is and has its key, and tells the container neither."""
    for name, uri in values.items():
        if (name in ("pipeline", "root", "source") or name.endswith("_uri")) and str(uri).startswith("minio://"):
            advice = f"write s3://{uri.removeprefix('minio://')}, and give the task AWS_ENDPOINT_URL and the key"
            raise InputError(f"{name}: only KFP itself can open minio:// URIs; {advice}")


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
