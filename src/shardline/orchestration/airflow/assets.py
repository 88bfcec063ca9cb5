"""The Asset of a pipeline's model: its name, what its events hold, and how a task reads them."""

from collections.abc import Mapping
from typing import Any

from airflow.sdk import Asset, Context

from shardline.errors import InputError
from shardline.spec import loading
from shardline.spec.loading import PipelineLike

_SUFFIX = "-model"


def model_asset(pipeline: PipelineLike) -> Asset:
    """The Asset that gets an event, with the model's `uri` and `metrics`, when a model has passed every gate."""
    name = loading.checked(pipeline).name
    return Asset(name=f"{name}{_SUFFIX}", uri=f"shardline://{name.lower()}/model", group="model")


def pipeline_name(asset: Asset) -> str:
    """That of the pipeline whose `model_asset` this is."""
    return asset.name.removesuffix(_SUFFIX)


def announcement(result: Mapping[str, Any], model_uri: str | None) -> dict[str, Any]:
    """What an event holds, given a step's result. Without `model_uri`, the model is that step's own artifact."""
    extra = {"uri": model_uri or result["uri"], "metrics": result.get("metrics", {})}
    if "version" in result:
        extra["version"] = result["version"]
        extra["published"] = result["model"]
    return extra


def announced_model(asset: Asset, context: Context) -> str:
    """The URI of the model that started this run, or else of the newest one."""
    events = sorted(context["triggering_asset_events"].get(asset, ()), key=lambda event: event.timestamp)
    if not events:
        events = list(context["inlet_events"][asset].ascending(False).limit(1))
    if not events or "uri" not in events[-1].extra:
        raise InputError(f"the asset {asset.name} has announced no model yet; run the DAG that trains it first")
    return str(events[-1].extra["uri"])
