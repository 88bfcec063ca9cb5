"""Making a checked `Pipeline` from each of the forms in which one is given."""

import codecs
import os
import tokenize
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from shardline.errors import InputError, Key, SettingError
from shardline.spec import limits
from shardline.spec.loading import layout, mistakes, paths
from shardline.spec.loading.mistakes import S
from shardline.spec.loading.overrides import Overrides, apply_defaults, apply_overrides, unshared_copy
from shardline.spec.loading.yaml_text import parse_with_places
from shardline.spec.origin import Origin
from shardline.spec.params import override as override_params
from shardline.spec.pipeline import DEFAULT_ROOT, Pipeline
from shardline.spec.secrets import located_sections

PipelineLike = str | os.PathLike[str] | Mapping[str, Any] | Pipeline

# The key that each section's short form sets: `label: rich` stands for `label: {column: rich}`.
_SHORT_FORMS = {"source": "uri", "label": "column", "publish": "uri", "predict": "uri", "monitor": "uri"}


def checked(
    pipeline: PipelineLike, overrides: Overrides = {}, params: Overrides = {}, *, defaults: Overrides = {}
) -> Pipeline:
    """Check a pipeline in whichever form a user's program holds it."""
    if isinstance(pipeline, Pipeline):
        return changed(pipeline, overrides, params)
    if isinstance(pipeline, Mapping):
        return from_mapping(pipeline, overrides, params, defaults=defaults)
    return load(pipeline, overrides, params, defaults=defaults)


def load(
    file: str | os.PathLike[str], overrides: Overrides = {}, params: Overrides = {}, *, defaults: Overrides = {}
) -> Pipeline:
    """Read and check a pipeline file."""
    return loads(_read_text(file), overrides, params, name=str(file), folder=Path(file).parent, defaults=defaults)


def loads(
    text: str,
    overrides: Overrides = {},
    params: Overrides = {},
    *,
    name: str = "pipeline",
    folder: Path = Path(),
    defaults: Overrides = {},
) -> Pipeline:
    """Check the text of a pipeline file, in YAML or JSON, whose paths are relative to `folder`."""
    document, places = parse_with_places(text, name)
    if not isinstance(document, dict):
        raise InputError(f"{name}: a pipeline file is a YAML mapping with `name`, `source` and `label`")
    return from_mapping(document, overrides, params, folder=folder, origin=Origin(name, places), defaults=defaults)


def from_mapping(
    settings: Mapping[str, Any],
    overrides: Overrides = {},
    params: Overrides = {},
    *,
    folder: Path = Path(),
    origin: Origin | None = None,
    defaults: Overrides = {},
) -> Pipeline:
    """Check the mapping that a pipeline file would hold. `defaults` are for keys that would otherwise be required."""
    origin = origin or Origin()
    limits.check_values(origin.file or "the pipeline", settings)
    document = unshared_copy(dict(settings))
    document.setdefault("root", DEFAULT_ROOT)  # It is a relative path, like any other.

    expand_short_forms(document)
    for name, value in overrides.items():
        apply_overrides(document, {name: value}, origin)
        expand_short_forms(document)
    apply_defaults(document, defaults)

    try:
        paths.make_absolute(document, folder)
        origin.typed_urls = paths.hide_secrets(document)
    except SettingError as error:
        raise origin.error([error]) from None

    declared_params = document.get("params") or {}
    if params and isinstance(declared_params, dict):
        document["params"] = override_params(declared_params, params)

    pipeline = mistakes.validate(Pipeline, document, origin).with_origin(origin)
    return _with_code(pipeline, folder)


def changed(pipeline: Pipeline, overrides: Overrides, params: Overrides) -> Pipeline:
    """A checked pipeline with some settings or parameters replaced."""
    if not overrides and not params:
        return pipeline
    result = from_mapping(pipeline.model_dump(mode="json", exclude_unset=True), overrides, params)

    # A dump holds no secret that was typed into a URL, so what is known of those is carried over.
    earlier = located_sections(pipeline)
    for key, located in located_sections(result).items():
        if key in earlier and earlier[key].uri == located.uri:
            located.keep_secrets_of(earlier[key])
    for key, url in pipeline.origin.typed_urls.items():
        document = result.model_dump(mode="json", include={str(key[0])})
        if url in paths.uris_at(document, key):
            result.origin.typed_urls[key] = url
    return result


def section(model: type[S], document: Mapping[str, Any], overrides: Overrides = {}) -> S:
    """Check one section by itself, for commands that have no pipeline file."""
    settings = dict(document)
    origin = Origin()
    apply_overrides(settings, overrides, origin)
    return mistakes.validate(model, settings, origin)


def _read_text(file: str | os.PathLike[str]) -> str:
    try:
        with open(file, "rb") as stream:
            content = stream.read(limits.SIZE + 1)
    except OSError as error:
        raise InputError(f"cannot read the pipeline file {file}: {error.strerror}") from None
    limits.check_size(str(file), len(content))

    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return content.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{file}: a pipeline file is YAML in UTF-8, and this is not") from None


def expand_short_forms(document: dict[str, Any]) -> None:
    """Write each short form out, so that `--set label.task=...` and the rules for paths reach into it."""
    for name, key in _SHORT_FORMS.items():
        if isinstance(document.get(name), str | int):
            document[name] = {key: document[name]}
    for source_key in [*layout.join_source_keys(document), layout.LABELS_SOURCE]:
        table = layout.section_at(document, source_key[:-1])
        if isinstance(table.get("source"), str | int):
            table["source"] = {"uri": table["source"]}
    tracking = layout.section_at(document, ("tracking",))
    if isinstance(tracking.get("mlflow"), str):
        tracking["mlflow"] = {"uri": tracking["mlflow"]}
    predict = layout.section_at(document, ("predict",))
    if isinstance(predict.get("explain"), bool):
        predict["explain"] = {} if predict["explain"] else None


def _with_code(pipeline: Pipeline, folder: Path) -> Pipeline:
    """The pipeline with the text of each module that it names. One that came with its text is not read again."""
    code = {}
    with pipeline.placing_errors():
        for key, file in pipeline.modules().items():
            code[file] = pipeline.code[file] if file in pipeline.code else _read_module(folder / file, key)
    return pipeline.model_copy(update={"code": code}) if code else pipeline


def _read_module(path: Path, key: Key) -> str:
    try:
        with tokenize.open(path) as file:
            text = file.read()
        compile(text, str(path), "exec")
    except OSError as error:
        raise SettingError(key, f"cannot read {path}: {error.strerror}") from None
    except (SyntaxError, ValueError) as error:
        raise SettingError(key, f"{path} is not valid Python: {error}") from None
    return text
