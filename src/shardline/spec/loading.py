"""From YAML text to checked settings, with errors that point into the text."""

import copy
import os
import re
import tokenize
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.composer import Composer
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from shardline.errors import InputError, Key, SettingError, unknown
from shardline.spec import file_urls, limits
from shardline.spec import params as parameters
from shardline.spec.base import Problem, Section, as_list
from shardline.spec.origin import Origin
from shardline.spec.pipeline import Pipeline
from shardline.spec.urls import redacted, scheme

S = TypeVar("S", bound=Section)
Overrides = Mapping[str, object]
PipelineLike = str | os.PathLike[str] | Mapping[str, Any] | Pipeline

# Settings that hold a path, which is relative to the pipeline file.
_PATHS: tuple[Key, ...] = (
    ("root",),
    ("source", "uri"),
    ("publish", "uri"),
    ("predict", "uri"),
    ("features", "plan"),
    ("source", "jars"),
    ("source", "password", "file"),
)
# What a section's short form sets, so that `--set label.task=...` works on `label: rich`.
_SHORT_FORMS = {"source": "uri", "label": "column", "publish": "uri", "predict": "uri"}
_MOST_PROBLEMS = 50
_LONGEST_VALUE = 200


class _Constructor(SafeConstructor):
    """Keeps dates as the text that was typed, so that settings survive a trip through JSON."""


_Constructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


class _TooDeep(Exception):
    pass


class _Composer(Composer):
    """Stops at the limit on nesting, long before Python's own."""

    nesting = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.nesting > limits.NESTING:
            raise _TooDeep
        self.nesting += 1
        node = super().compose_node(parent, index)
        self.nesting -= 1
        return node


def parse_yaml(text: str, name: str) -> Any:
    return _parse(text, name)[0]


def _parse(text: str, name: str) -> tuple[Any, dict[Key, str]]:
    """The data, and where each key stands in the text."""
    limits.check_size(name, len(text))
    # YAML 1.2, in which `yes` and `NO` are text and `1e-3` is a number.
    yaml = YAML(typ="safe", pure=True)
    yaml.Composer = _Composer
    yaml.Constructor = _Constructor
    try:
        root = yaml.compose(text)
        if root is None:
            return None, {}
        # Building the data copies what merge keys name, so the check comes first.
        limits.check_values(name, root)
        places = dict(_places(root, (), name))
        return yaml.constructor.construct_document(root), places
    except _TooDeep:
        raise limits.too_deep(name) from None
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        problem = ", ".join(filter(None, [error.context, error.problem]))
        raise InputError(
            f"{name}:{mark.line + 1}:{mark.column + 1}: not valid YAML: {_without_values(problem)}"
        ) from None
    except (YAMLError, ValueError, TypeError, LookupError) as error:
        raise InputError(f"{name}: not valid YAML: {str(error).splitlines()[0]}") from None


def _without_values(problem: str) -> str:
    """The parser repeats both values of a key that stands twice, and either may be a secret."""
    return redacted(problem.partition(' with value "')[0])


def load(
    file: str | os.PathLike[str], overrides: Overrides = {}, params: Overrides = {}, *, defaults: Overrides = {}
) -> Pipeline:
    """Read and check a pipeline file."""
    try:
        with open(file, "rb") as stream:
            raw = stream.read(limits.SIZE + 1)
        limits.check_size(str(file), len(raw))
        text = raw.decode("utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read the pipeline file {file}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{file}: a pipeline file is YAML in UTF-8, and this is not") from None
    return loads(text, overrides, params, name=str(file), folder=Path(file).parent, defaults=defaults)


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
    document, places = _parse(text, name)
    if not isinstance(document, dict):
        raise InputError(f"{name}: a pipeline file is a YAML mapping with `name`, `source` and `label`")
    origin = Origin(name, places)
    return from_mapping(document, overrides, params, folder=folder, origin=origin, defaults=defaults)


def from_mapping(
    settings: Mapping[str, Any],
    overrides: Overrides = {},
    params: Overrides = {},
    *,
    folder: Path = Path(),
    origin: Origin | None = None,
    defaults: Overrides = {},
) -> Pipeline:
    """`defaults` are for dotted keys that would otherwise be required."""
    origin = origin or Origin()
    limits.check_values(origin.file or "the pipeline", settings)
    document = {"root": Pipeline.model_fields["root"].default, **copy.deepcopy(dict(settings))}
    for section, key in _SHORT_FORMS.items():
        if isinstance(document.get(section), str | int):
            document[section] = {key: document[section]}
    apply_overrides(document, overrides, origin)
    for name, value in defaults.items():
        outer, _, key = name.rpartition(".")
        if name == "name" and document.get("publish"):  # It says where the published model is.
            continue
        if isinstance(place := document.setdefault(outer, {}) if outer else document, dict):
            place.setdefault(key, value)
    for path in _PATHS:
        _resolve(document, path, folder)
    _resolve_in_queries(document.get("source"), folder)
    with_secrets = _hide_secrets(document, origin)
    if params and isinstance(defaults := document.get("params") or {}, dict):
        document["params"] = parameters.override(defaults, params)
    pipeline = _check(Pipeline, document, origin)
    pipeline._origin = origin
    pipeline._typed_urls = with_secrets
    with pipeline.placing_errors():
        code = {
            file: pipeline.code[file] if file in pipeline.code else _read_module(folder / file, key)
            for key, file in pipeline.modules().items()
        }
    return pipeline.model_copy(update={"code": code}) if code else pipeline


def changed(pipeline: Pipeline, overrides: Overrides, params: Overrides) -> Pipeline:
    if not overrides and not params:
        return pipeline
    result = from_mapping(pipeline.model_dump(mode="json", exclude_unset=True), overrides, params)
    for name in ("source", "predict"):  # A dump holds no password that was typed into a URL.
        old, new = getattr(pipeline, name), getattr(result, name)
        if old and new and old.uri == new.uri:
            result = result.model_copy(update={name: new.with_secrets_of(old)})
    for key, url in pipeline._typed_urls.items():
        if url in _uris_at(result.model_dump(mode="json", include={str(key[0])}), key):
            result._typed_urls[key] = url
    return result


def checked(
    pipeline: PipelineLike, overrides: Overrides = {}, params: Overrides = {}, *, defaults: Overrides = {}
) -> Pipeline:
    """From whichever form a user's program holds it in."""
    if isinstance(pipeline, Pipeline):
        return changed(pipeline, overrides, params)
    if isinstance(pipeline, Mapping):
        return from_mapping(pipeline, overrides, params, defaults=defaults)
    return load(pipeline, overrides, params, defaults=defaults)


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


def apply_overrides(document: dict[str, Any], overrides: Overrides, origin: Origin) -> None:
    """Set dotted keys. A part with a dot in it goes in double quotes: `types."sepal.length"`."""
    for name, value in overrides.items():
        key = tuple(quoted or plain for quoted, plain in re.findall(r'"([^"]+)"|([^.]+)', name))
        if not key:
            raise InputError("--set needs a key before the `=`")
        if len(key) > limits.NESTING:
            raise limits.too_deep(f"--set {name[:40]}...")
        limits.check_values(f"--set {name}", value)
        section = document
        for part in key[:-1]:
            if section.get(part) is None:
                section[part] = {}
            section = section[part]
            if not isinstance(section, dict):
                raise InputError(f"--set {name}: `{part}` holds a value, not further keys")
        section[key[-1]] = copy.deepcopy(value)
        origin.override(key)


def section(model: type[S], document: Mapping[str, Any], overrides: Overrides = {}) -> S:
    """Check one section by itself, for commands that have no pipeline file."""
    settings, origin = dict(document), Origin()
    apply_overrides(settings, overrides, origin)
    return _check(model, settings, origin)


def _check(model: type[S], document: Any, origin: Origin) -> S:
    """Validate a document, and report everything that is wrong with it at once."""
    try:
        return model.model_validate(document)
    except ValidationError as invalid:
        problems: dict[Key, SettingError] = {}
        for details in invalid.errors(include_url=False):
            if len(problems) == _MOST_PROBLEMS:
                problems[()] = SettingError((), "and more mistakes")
                break
            problem = _explain(details)
            problems.setdefault(problem.key, problem)
        raise origin.error(list(problems.values())) from None


def absolute(uri: str, folder: Path = Path()) -> str:
    *outer, last = file_urls.links(uri)
    if outer:
        return "::".join([*outer, absolute(last, folder)])
    if embedded := re.match(r"((?:duckdb|sqlite):///)([^:{].*)", uri):
        return embedded[1] + os.path.abspath(folder / os.path.expanduser(embedded[2]))
    if re.match(r"[A-Za-z][\w+.-]+:", uri):
        return uri
    return os.path.abspath(folder / os.path.expanduser(uri))


def _resolve_in_queries(source: Any, folder: Path) -> None:
    """DuckDB reads files by paths in its SQL. A source that is a path and has a query may be DuckDB's."""
    if not isinstance(source, dict) or not isinstance(source.get("query"), str):
        return
    if scheme(str(source.get("uri"))) not in ("", "duckdb"):
        return
    from shardline.spec.sql import with_absolute_paths  # sqlglot takes a tenth of a second to import.

    for key in ("query", "fingerprint"):
        if isinstance(source.get(key), str):
            source[key] = with_absolute_paths(source[key], folder, ("source", key))


def _resolve(section: Any, path: Key, folder: Path) -> None:
    for part in path[:-1]:
        section = section.get(part) if isinstance(section, dict) else None
    if isinstance(section, dict) and isinstance(uri := section.get(path[-1]), str) and uri:
        # A parameter at the start may hold a whole URI, so what it is relative to cannot be told yet.
        section[path[-1]] = uri if uri.startswith("{") else absolute(uri, folder)
    elif isinstance(section, dict) and isinstance(uris := section.get(path[-1]), list):
        section[path[-1]] = [absolute(uri, folder) if isinstance(uri, str) else uri for uri in uris]


def _uris_at(document: Any, path: Key) -> list[str]:
    for part in path:
        document = document.get(part) if isinstance(document, dict) else None
    return [uri for uri in as_list(document) if isinstance(uri, str)]


def _hide_secrets(document: dict[str, Any], origin: Origin) -> dict[Key, str]:
    """Take the secrets out of the URLs of files. Returns the settings that had any, each with what is left."""
    hidden: dict[Key, str] = {}
    queries: dict[str, str] = {}
    for path in _PATHS:
        typed = [uri for uri in _uris_at(document, path) if file_urls.without_secrets(uri) != uri]
        if not typed:
            continue
        for uri in typed:
            url = file_urls.FileUrl.parse(uri)
            if queries.setdefault(url.shown, url.query) != url.query:
                problem = "differs from another URL of this file only in its secret, so the two cannot be told apart"
                raise origin.error([SettingError(path, f"{problem}; download one of them first")])
            if re.fullmatch(r"\{[A-Za-z_]\w*\}", url.password or ""):
                raise origin.error([SettingError(path, "a parameter cannot be a password, since runs record theirs")])
            hidden[path] = file_urls.hide(uri)
        section: Any = document
        for part in path[:-1]:
            section = section[part]
        value = section[path[-1]]
        if isinstance(value, str):
            section[path[-1]] = hidden[path]
        else:
            section[path[-1]] = [file_urls.without_secrets(uri) if uri in typed else uri for uri in value]
    return hidden


def _places(node: Node, key: Key, file: str, depth: int = 8) -> Iterator[tuple[Key, str]]:
    children: list[tuple[str | int, Node, Node]] = []
    if isinstance(node, MappingNode):
        children = [(str(name.value), name, value) for name, value in node.value]
    elif isinstance(node, SequenceNode):
        children = [(index, item, item) for index, item in enumerate(node.value)]
    for part, marked, value in children if depth else ():
        yield (*key, part), f"{file}:{marked.start_mark.line + 1}:{marked.start_mark.column + 1}"
        yield from _places(value, (*key, part), file, depth - 1)


def _explain(details: ErrorDetails) -> SettingError:
    # pydantic adds the name of each member of a union that it tried.
    tried = re.compile(r"(float|int|str|bool|constrained-\w+)$|[\w-]*\[")
    key = tuple(part for part in details["loc"] if not tried.match(str(part)))
    context = details.get("ctx", {})
    if isinstance(cause := context.get("error"), Problem):
        return SettingError(key + cause.setting.key, cause.setting.problem)
    if cause is not None:
        return SettingError(key, str(cause))
    if details["type"] == "missing":
        return SettingError(key, "is required")
    if details["type"] == "literal_error" and (choices := re.findall(r"'([^']*)'", context["expected"])):
        return SettingError(key, unknown("value", details["input"], choices))
    shape = {"model_type": "a mapping", "dict_type": "a mapping", "tuple_type": "a list", "list_type": "a list"}
    if details["type"] in shape:
        return SettingError(key, f"must be {shape[details['type']]}, not {_shown(details['input'])}")
    if details["type"] == "too_short":
        return SettingError(key, f"needs at least {context['min_length']}")
    problem = re.sub(r"^(Input|String) should", "must", details["msg"]).split(", unable")[0]
    return SettingError(key, f"{problem}, not {_shown(details['input'])}")


def _shown(value: object) -> str:
    """Secrets go before the text is cut, since half a URL may not be known for one."""
    text = redacted(repr(value))
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}..."
