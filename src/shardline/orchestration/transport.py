"""How a pipeline reaches a step in another process or container, and how the step's result comes back."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from shardline.cluster.specs import TERMINATION_LOG_BYTES
from shardline.errors import InputError, SettingError, dotted
from shardline.orchestration import dataset_facts, required_plugins
from shardline.spec import limits, loading, urls
from shardline.spec.loading import Overrides
from shardline.spec.pipeline import Pipeline
from shardline.spec.secrets import located_sections
from shardline.spec.tracking import MLFLOW_URI
from shardline.steps.result import StepResult
from shardline.store import files
from shardline.store.failures import RefusedError

PIPELINE_VARIABLE = "SHARDLINE_PIPELINE"
RESULT_VERSION = 1
# Linux allows one argument or variable 128 KiB, and KFP puts the text in one, quoted once more.
MOST_PIPELINE_BYTES = 100_000
# The rest of a termination message is for the keys around it.
_MOST_ERROR_BYTES = TERMINATION_LOG_BYTES - 100
_DISPENSABLE_RESULTS = (
    *dataset_facts.KEYS,
    "notices",
    "warnings",
    "validation_metrics",
    "baseline",
    "reasons",
    "metrics",
    "drifted_columns",
)
_URI_OR_ABSOLUTE_PATH = re.compile(r"(\w+://|/).*")
# Beside the settings, a packed pipeline lists the plug-ins from outside that it uses.
_PLUGINS_KEY = "required_plugins"


def packed(pipeline: Pipeline) -> str:
    """The pipeline as JSON in which neither Kubernetes nor an orchestrator finds anything to expand."""
    with pipeline.placing_errors():
        _refuse_typed_secrets(pipeline)
    text = pipeline.portable()
    required = [plugin.model_dump() for plugin in required_plugins.used_by(pipeline)]
    if required:
        text = _compact(json.loads(text) | {_PLUGINS_KEY: required})
    # Both occur only within JSON's strings, where an escape means the same.
    text = text.replace("$", r"\u0024").replace("{{", r"{\u007b")

    size = len(json.dumps(text))
    if size > MOST_PIPELINE_BYTES:
        raise InputError(
            f"the pipeline and its modules come to {size:,} bytes, and a container can be handed "
            f"{MOST_PIPELINE_BYTES:,}; install the bulk of the code in an image, and import it from the module"
        )
    return text


def _refuse_typed_secrets(pipeline: Pipeline) -> None:
    """Refuse a secret in the file, since an orchestrator stores what it is handed and shows it with the run."""
    problem = "a secret in the URL is never passed on"
    if pipeline.tracking.mlflow and pipeline.tracking.mlflow.typed_secrets:
        remedy = "leave it out here, and give the steps the variable that the database's driver reads, like PGPASSWORD"
        raise SettingError(MLFLOW_URI, f"{problem}; {remedy}")
    if MLFLOW_URI in pipeline.files_with_typed_secrets():
        remedy = "leave it out here, and give the steps MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD"
        raise SettingError(MLFLOW_URI, f"{problem}; {remedy}")
    for key, section in located_sections(pipeline).items():
        if section.typed_secrets:
            source_key = key if key[-1] == "source" else (*key, "source")
            raise SettingError((*key, "uri"), f"{problem}; name it in `{dotted(source_key)}.password`")
    for key in pipeline.files_with_typed_secrets():
        remedy = f"leave it out here, and give the steps the whole URL in the variable {urls.URLS_VARIABLE}"
        raise SettingError(key, f"{problem}; {remedy}")
    for name in pipeline.beam.typed_secrets():
        remedy = "write {env: VARIABLE}, and give the steps that variable"
        raise SettingError(("beam", "options", name), f"a secret is never passed on; {remedy}")


def unpacked(text: str, overrides: Overrides = {}, params: Overrides = {}, *, defaults: Overrides = {}) -> Pipeline:
    """A pipeline from what `packed` made, from the text of a pipeline file, or from the URI of one."""
    name = "pipeline"
    if _URI_OR_ABSOLUTE_PATH.fullmatch(text):
        name = urls.hide(text)
        text = _read(name)
    limits.check_size(name, len(text))

    # YAML would refuse or fold a few characters that JSON leaves as they are. It also tells what is wrong with either.
    with suppress(json.JSONDecodeError, RecursionError):
        document = json.loads(text)
        if isinstance(document, dict):
            required_plugins.require(document.pop(_PLUGINS_KEY, []))
            return loading.from_mapping(document, overrides, params, defaults=defaults)
    return loading.loads(text, overrides, params, name=name, defaults=defaults)


def _read(uri: str) -> str:
    try:
        return files.read(uri).decode("utf-8-sig")
    except RefusedError as error:
        raise InputError(str(error)) from None
    except (FileNotFoundError, PermissionError, IsADirectoryError, UnicodeDecodeError) as error:
        raise InputError(f"cannot read the pipeline file {uri}: {type(error).__name__}") from None


def encode_result(outcome: StepResult | Exception) -> bytes:
    """JSON that fits a termination message. What is too long is left out, and is still in the manifest."""
    result: dict[str, Any] = {"format_version": RESULT_VERSION}
    if isinstance(outcome, StepResult):
        result.update(outcome.as_json())
        result.update(dataset_facts.of(outcome.manifest))
    else:
        result["error"] = _cut_to_fit(urls.redacted(str(outcome)))

    encoded = _compact(result).encode(errors="replace")
    for name in _DISPENSABLE_RESULTS:
        if len(encoded) > TERMINATION_LOG_BYTES:
            result.pop(name, None)
            encoded = _compact(result).encode(errors="replace")
    return encoded


def _cut_to_fit(error: str) -> str:
    """The error without its middle, if it is too long. Its start says what went wrong, and its end what to do."""
    text = error
    kept_at_each_end = min(len(error), _MOST_ERROR_BYTES) // 2
    while len(json.dumps(text, ensure_ascii=False).encode(errors="replace")) > _MOST_ERROR_BYTES:
        kept_at_each_end = kept_at_each_end * 9 // 10
        text = f"{error[:kept_at_each_end]} [...] {error[-kept_at_each_end:]}"
    return text


def decode_result(text: str | None) -> dict[str, Any]:
    """What `encode_result` wrote, or nothing if the step died before it could."""
    try:
        result = json.loads(text or "")
    except ValueError:
        return {}
    version = result.pop("format_version", None)
    if version != RESULT_VERSION:
        return {"error": f"the step's result has format version {version}; install one Shardline on both sides"}
    return result


def _compact(document: Mapping[str, Any]) -> str:
    return json.dumps(document, separators=(",", ":"), ensure_ascii=False)
