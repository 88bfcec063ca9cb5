"""How a pipeline reaches a step in another process or container, and how the step's result comes back."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from shardline.errors import InputError, SettingError
from shardline.spec import file_urls, limits, loading
from shardline.spec.loading import Overrides
from shardline.spec.pipeline import Pipeline
from shardline.spec.urls import redacted
from shardline.steps.execution import StepResult
from shardline.store import files
from shardline.store.failures import RefusedError

PIPELINE_VARIABLE = "SHARDLINE_PIPELINE"
RESULT_VERSION = 1
# Linux allows one argument or variable 128 KiB, and KFP puts the text in one, quoted once more.
_MOST_PIPELINE_BYTES = 100_000
# Kubernetes keeps this much of a container's termination message.
_MOST_RESULT_BYTES = 4096


def packed(pipeline: Pipeline) -> str:
    """The pipeline as JSON in which neither Kubernetes nor an orchestrator finds anything to expand."""
    with pipeline.placing_errors():
        _refuse_typed_secrets(pipeline)
    # Both occur only within JSON's strings, where an escape means the same.
    text = pipeline.portable().replace("$", r"\u0024").replace("{{", r"{\u007b")
    if (size := len(json.dumps(text))) > _MOST_PIPELINE_BYTES:
        raise InputError(
            f"the pipeline and its modules come to {size:,} bytes, and a container can be handed "
            f"{_MOST_PIPELINE_BYTES:,}; install the bulk of the code in an image, and import it from the module"
        )
    return text


def _refuse_typed_secrets(pipeline: Pipeline) -> None:
    """An orchestrator stores what it is handed, and shows it to whoever can see the run."""
    problem = "a secret in the URL is never passed on"
    for name in ("source", "predict"):
        if getattr(getattr(pipeline, name), "typed_secrets", None):
            raise SettingError((name, "uri"), f"{problem}; name it in `source.password`")
    for key in pipeline.files_with_typed_secrets():
        remedy = f"leave it out here, and give the steps the whole URL in the variable {file_urls.URLS_VARIABLE}"
        raise SettingError(key, f"{problem}; {remedy}")
    for name in pipeline.beam.typed_secrets():
        remedy = "write {env: VARIABLE}, and give the steps that variable"
        raise SettingError(("beam", "options", name), f"a secret is never passed on; {remedy}")


def unpacked(text: str, overrides: Overrides = {}, params: Overrides = {}, *, defaults: Overrides = {}) -> Pipeline:
    """A pipeline from what `packed` made, from the text of a pipeline file, or from the URI of one."""
    name = "pipeline"
    if re.fullmatch(r"(\w+://|/).*", text):
        name = file_urls.hide(text)
        try:
            text = files.read(name).decode("utf-8-sig")
        except RefusedError as error:
            raise InputError(str(error)) from None
        except (FileNotFoundError, PermissionError, IsADirectoryError, UnicodeDecodeError) as error:
            raise InputError(f"cannot read the pipeline file {name}: {type(error).__name__}") from None
    limits.check_size(name, len(text))
    # YAML would refuse or fold a few characters that JSON leaves as they are. It also tells what is wrong with either.
    with suppress(json.JSONDecodeError, RecursionError):
        if isinstance(document := json.loads(text), dict):
            return loading.from_mapping(document, overrides, params, defaults=defaults)
    return loading.loads(text, overrides, params, name=name, defaults=defaults)


def encode_result(outcome: StepResult | Exception) -> bytes:
    """JSON that fits a termination message. What is too long is left out, and is still in the manifest."""
    told = outcome.as_json() if isinstance(outcome, StepResult) else {"error": redacted(str(outcome))[:600]}
    result = {"format_version": RESULT_VERSION, **told}
    for spare in ("notices", "warnings", "baseline", "metrics"):
        if len(_compact(result)) > _MOST_RESULT_BYTES:
            result.pop(spare, None)
    return _compact(result)


def decode_result(text: str | None) -> dict[str, Any]:
    """What `encode_result` wrote, or nothing if the step died before it could."""
    try:
        result = json.loads(text or "")
    except ValueError:
        return {}
    if (version := result.pop("format_version", None)) != RESULT_VERSION:
        return {"error": f"the step's result has format version {version}; install one Shardline on both sides"}
    return result


def _compact(result: Mapping[str, Any]) -> bytes:
    return json.dumps(result, separators=(",", ":"), ensure_ascii=False).encode(errors="replace")
