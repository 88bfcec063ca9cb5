"""Refusing what a component may be given that cannot work in a container."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from shardline import progress
from shardline.errors import InputError
from shardline.orchestration.step_pods import unshared_paths
from shardline.spec.pipeline import DEFAULT_ROOT, Pipeline
from shardline.steps.table import Step
from shardline.store import files

_GIVE_A_ROOT = 'pass root="s3://bucket/folder" (or gs://, or a folder on a volume), or set `root` in the pipeline file'


def is_file_name(text: str) -> bool:
    """Whether the input `pipeline` is a relative path, which means nothing in a container."""
    return bool(re.fullmatch(r"[^/:\n][^:\n]*\.(ya?ml|json)", text))


def refuse_file_name(text: str) -> None:
    if is_file_name(text):
        advice = f'pass its text, as in pipeline=Path("{text}").read_text(), or its URI in an object store'
        raise InputError(f"the container cannot see your file {text}; {advice}")


def refuse_minio(values: Mapping[str, Any]) -> None:
    """Refuse a URI in KFP's own store. KFP's launcher has its address and key, and tells the container neither."""
    for name, uri in values.items():
        takes_uri = name in ("pipeline", "root", "source") or name.endswith("_uri")
        if takes_uri and str(uri).startswith("minio://"):
            advice = f"write s3://{uri.removeprefix('minio://')}, and give the task AWS_ENDPOINT_URL and the key"
            raise InputError(f"{name}: only KFP itself can open minio:// URIs; {advice}")


def require_root(step: Step, pipeline: Pipeline) -> None:
    """Refuse the default root, unless it lies on one of the file's volumes."""
    root = unshared_paths(pipeline).get("root")
    if root and Path(root).name == DEFAULT_ROOT:
        raise InputError(f"{step.name} has no root, so its files would be lost with its container; {_GIVE_A_ROOT}")


def check_root(step: Step, pipeline: Pipeline) -> None:
    """Check, within the container, that a root on its disk is on a volume."""
    root = files.local_path(pipeline.root_uri)
    if root is None or _is_on_a_volume(root):
        return
    require_root(step, pipeline)
    progress.watcher().notice(f"the root {root} is on no volume, so no other container can read it; {_GIVE_A_ROOT}")


def _is_on_a_volume(path: Path) -> bool:
    """Whether the path lies below a mount point other than `/`."""
    folders = [folder for folder in (path, *path.parents) if folder != folder.parent]
    return any(os.path.ismount(folder) for folder in folders)
