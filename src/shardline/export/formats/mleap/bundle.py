"""MLeap's bundle format, in its JSON form: a zip archive with a folder for each stage of a pipeline."""

import hashlib
import json
import uuid
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

_OLDEST_READER = "0.20.0"
# A bundle must have a time. A fixed one keeps a rerun's bytes the same.
_TIMESTAMP = "1980-01-01T00:00:00"

Attribute = dict[str, Any]
"""A value under the name of its type, such as `{"double": 0.5}`."""


@dataclass(frozen=True)
class Stage:
    """One transformer. `inputs` and `outputs` give the column at each of its ports."""

    op: str
    inputs: dict[str, str]
    outputs: dict[str, str]
    attributes: Mapping[str, Attribute]
    files: Mapping[str, str] = field(default_factory=dict)
    """Further texts, by their paths in the stage's folder."""


def list_of(kind: str, values: Sequence[Any]) -> Attribute:
    return {"type": "list", kind: list(values)}


def scalar_shape(nullable: bool = False) -> dict[str, Any]:
    return {"base": "scalar", "isNullable": nullable}


def to_json(value: Any) -> str:
    return json.dumps(value, allow_nan=False, separators=(",", ":"))


def write(stages: Sequence[Stage], path: Path) -> None:
    named = {f"{stage.op}_{place}": stage for place, stage in enumerate(stages)}
    pipeline = Stage("pipeline", {}, {}, {"nodes": list_of("string", list(named))})
    files = dict(_files("root", "pipeline", pipeline))
    for name, stage in named.items():
        files.update(_files(f"root/{name}.node", name, stage))

    digest = hashlib.sha256("".join(files.values()).encode()).hexdigest()
    uid = str(uuid.uuid5(uuid.NAMESPACE_OID, digest))
    files["bundle.json"] = to_json(
        {"uid": uid, "name": "pipeline", "format": "json", "version": _OLDEST_READER, "timestamp": _TIMESTAMP}
    )
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in files.items():
            archive.writestr(zipfile.ZipInfo(name), text, zipfile.ZIP_DEFLATED)


def _files(folder: str, name: str, stage: Stage) -> Iterator[tuple[str, str]]:
    shape = {"inputs": _sockets(stage.inputs), "outputs": _sockets(stage.outputs)}
    yield f"{folder}/node.json", to_json({"name": name, "shape": shape})
    yield f"{folder}/model.json", to_json({"op": stage.op, "attributes": stage.attributes})
    for path, text in stage.files.items():
        yield f"{folder}/{path}", text


def _sockets(columns: Mapping[str, str]) -> list[dict[str, str]]:
    return [{"name": column, "port": port} for port, column in columns.items()]
