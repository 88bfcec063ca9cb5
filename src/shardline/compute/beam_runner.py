"""Running one Beam pipeline to its end on the chosen runner."""

import functools
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import Any

import apache_beam
import tenacity
from apache_beam.options.pipeline_options import DebugOptions, PipelineOptions
from apache_beam.runners.portability.portable_runner import PortableRunner
from apache_beam.runners.runner import PipelineState, create_runner

from shardline import errors, progress
from shardline.compute import beam_ipython, beam_job_server, beam_options
from shardline.installation import import_extra
from shardline.spec.beam import BeamSettings

Build = Callable[[apache_beam.Pipeline], object]

_SUBMISSIONS = 3
# Otherwise Flink and Spark stop their Python workers after each stage, and the next imports everything again.
_JOB_SERVER_DEFAULTS = {"environment_cache_millis": "10000"}


def run(settings: BeamSettings, defaults: beam_options.Options, build: Build) -> None:
    """Run the graph that `build` adds to an empty pipeline. The user's options win over `defaults`."""
    runner = runner_for(settings)
    if isinstance(runner, PortableRunner):
        _run_on_job_server(runner, settings, build)
    else:
        _run_directly(runner, settings, defaults, build)


def _run_directly(runner: Any, settings: BeamSettings, defaults: beam_options.Options, build: Build) -> None:
    given = settings.resolved_options()
    options = beam_options.pipeline_options({**defaults, **given})
    try:
        beam_options.check_names(given, {})
    except errors.SettingError as error:
        if not settings.is_local:
            raise
        _tell_once(progress.watcher(), f"{settings.runner} ignores {error}")  # It may be meant for another runner.
    result = _submit(runner, options, build)
    try:
        state = _wait(result)
    except Exception as error:
        if not settings.is_dataflow:  # The others raise a task's own error.
            raise
        raise beam_job_server.job_failure(str(error)) from error
    finally:
        client = getattr(result, "client", None)
        if client:  # DaskRunner leaves its client open.
            client.close()
    if state != PipelineState.DONE:
        raise _ended_early(state)


def runner_for(settings: BeamSettings) -> Any:
    """Beam's runner of that name. Importing it also declares its options."""
    name = settings.runner
    if settings.is_dask:
        import_extra("distributed", "DaskRunner", "dask")
        name = "apache_beam.runners.dask.dask_runner.DaskRunner"  # Beam knows it by no shorter name.
    if settings.is_dataflow:
        try:
            import_module("apache_beam.runners.dataflow.internal.apiclient")
        except ImportError as error:
            raise errors.InputError(
                'DataflowRunner needs Google\'s client: run `pip install "apache-beam[gcp]"`, '
                "or give the step the TensorFlow image, which has it"
            ) from error
    try:
        return create_runner(name)
    except (ValueError, ImportError, AttributeError) as error:
        raise errors.SettingError(("beam", "runner"), " ".join(str(error).split())) from None


def _run_on_job_server(runner: PortableRunner, settings: BeamSettings, build: Build) -> None:
    """Submit the job again if it fails. Prism never retries a lost worker's tasks, nor does Flink by default."""
    given = settings.resolved_options()
    options = beam_options.pipeline_options({**_JOB_SERVER_DEFAULTS, **given})
    # Otherwise every job begins with `pip freeze`.
    options.view_as(DebugOptions).add_experiment("disable_logging_submission_environment")
    with beam_job_server.connected(runner, options) as server_options:
        if server_options is not None:
            beam_options.check_names(given, server_options)
        resubmitting = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(beam_job_server.JobFailedError),
            stop=tenacity.stop_after_attempt(_SUBMISSIONS),
            before_sleep=_tell_of_resubmission,
            reraise=True,
        )
        resubmitting(_submit_and_wait, runner, options, build)


def _tell_of_resubmission(state: tenacity.RetryCallState) -> None:
    assert state.outcome
    progress.watcher().notice(f"{state.outcome.exception()}; submitting its unfinished tasks again")


def _submit_and_wait(runner: PortableRunner, options: PipelineOptions, build: Build) -> None:
    result = _submit(runner, options, build)
    try:
        _wait(result)
    except RuntimeError as error:
        state = result.state
        if state != PipelineState.FAILED:
            raise _ended_early(state) from error
        raise beam_job_server.job_failure(str(error)) from error


def _submit(runner: Any, options: PipelineOptions, build: Build) -> Any:
    try:
        pipeline = apache_beam.Pipeline(runner=runner, options=options)
    except ValueError as error:
        raise errors.SettingError(("beam",), " ".join(str(error).split())) from None
    with beam_ipython.unnoticed():
        build(pipeline)
        return pipeline.run()


def _wait(result: Any) -> str:
    """The job's last state. An interrupt cancels the job, which would otherwise go on without the step."""
    try:
        return str(result.wait_until_finish())
    except KeyboardInterrupt:
        with suppress(Exception):  # The runner may be gone, or unable to cancel.
            result.cancel()
        raise


def _ended_early(state: str) -> errors.ShardlineError:
    return errors.ShardlineError(f"the Beam job ended as {state}; a rerun goes on from what was finished")


@functools.lru_cache(maxsize=1)
def _tell_once(watcher: progress.Watcher, notice: str) -> None:
    """A run has many graphs, each with the same options."""
    watcher.notice(notice)
