"""Checking and running a pipeline, and opening what it trained."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from shardline import installation
from shardline.api import frames, notebook
from shardline.api.arguments import Location, ModelLike, as_uri, model_uri, with_root
from shardline.orchestration import local
from shardline.orchestration.local import Run
from shardline.orchestration.recording import Recorder
from shardline.spec import loading
from shardline.spec.loading import Overrides, PipelineLike
from shardline.spec.pipeline import Pipeline
from shardline.steps.result import StepResult
from shardline.steps.table import step_named
from shardline.store import failures

if TYPE_CHECKING:
    from shardline.export.loading import Trained


def load(
    pipeline: PipelineLike, *, root: Location | None = None, set: Overrides = {}, params: Overrides = {}
) -> Pipeline:
    """Check a pipeline, given as a file or as the mapping that one would hold.

    `set` replaces settings by dotted key, and `params` gives values to the declared parameters. Paths in a file
    are relative to it, and `root` and the paths in a mapping are relative to the working folder. A data frame
    may stand for any source, and is saved in the root.
    """
    return _checked(pipeline, with_root(set, root), params)


@notebook.showing_progress("run")
def run(
    pipeline: PipelineLike,
    *,
    root: Location | None = None,
    until: str | None = None,
    set: Overrides = {},
    params: Overrides = {},
) -> Run:
    """Run the steps up to and including `until`, or all. Those whose result is in the cache do nothing."""
    return local.run(load(pipeline, root=root, set=set, params=params), until)


@notebook.showing_progress("step")
def step(
    name: str,
    pipeline: PipelineLike,
    *,
    inputs: Mapping[str, Location] = {},
    root: Location | None = None,
    set: Overrides = {},
    params: Overrides = {},
    run: str | None = None,
    node: str | None = None,
) -> StepResult:
    """Run one step. `inputs` gives the artifact of each step that it reads.

    Steps of one `run` share a report, which lists this one as `node`, or else by the step's name.
    """
    chosen = step_named(name)
    input_uris = {port: as_uri(location) for port, location in inputs.items()}
    checked = _checked(pipeline, with_root(set, root), params, chosen.defaults)
    recorder = Recorder(checked, run)
    with recorder.reporting():
        result = recorder.execute(chosen, input_uris, node)
    return replace(result, report=recorder.report)


@failures.explained()
def load_trained(model: ModelLike) -> "Trained":
    """A model in the library that trained it, from an export or a published version. It may run your model's code."""
    installation.require_full("load_trained")
    from shardline.export import loading as trained

    return trained.load_trained(model_uri(model))


def _checked(pipeline: PipelineLike, overrides: Overrides, params: Overrides, defaults: Overrides = {}) -> Pipeline:
    if frames.are_in(pipeline) or frames.are_in(overrides):
        # Only the checked settings tell where the root is.
        draft = loading.checked(frames.unsaved(pipeline), frames.unsaved(overrides), params, defaults=defaults)
        pipeline, overrides = frames.saved([pipeline, overrides], draft.root_uri)
    return loading.checked(pipeline, overrides, params, defaults=defaults)
