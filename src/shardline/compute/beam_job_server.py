"""Reaching the job server of a portable runner (Prism, Flink or Spark), and reading why a job failed on it."""

import re
import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import grpc
from apache_beam.options.pipeline_options import PipelineOptions, PortableOptions, PrismRunnerOptions
from apache_beam.portability.api import beam_job_api_pb2 as job_api
from apache_beam.runners.portability.portable_runner import PortableRunner

from shardline.compute.beam_workers import UnfitWorkerError
from shardline.errors import SettingError, ShardlineError

_TYPES = {job_api.PipelineOptionType.BOOLEAN: bool, job_api.PipelineOptionType.INTEGER: int}
_LOCATION_OPTIONS = {
    "PrismRunner": "prism_location",
    "FlinkRunner": "flink_job_server_jar",
    "SparkRunner": "spark_job_server_jar",
}
_UNFIT_WORKER = re.compile(rf"{UnfitWorkerError.__name__}: (.*)")
_MISSING_CODE = re.compile(r"No module named 'shardline|Can't get attribute .* on <module 'shardline")


class JobFailedError(ShardlineError):
    """A job has failed in a way that a second submission may not, as when a worker is lost."""


@contextmanager
def connected(runner: PortableRunner, options: PipelineOptions) -> Iterator[dict[str, type]]:
    """Bind a runner to its job server for the length of the block. Gives the server's own options, with their types."""
    portable = options.view_as(PortableOptions)
    endpoint = portable.job_endpoint
    with _named_server(runner, options) if endpoint else _own_server(runner, options) as service:
        try:
            described = service.DescribePipelineOptions(
                job_api.DescribePipelineOptionsRequest(), timeout=portable.job_server_timeout
            )
            handle = runner.create_job_service_handle(service, options)
            # Beam would also put this deadline on the stream of the job's states, and so end any longer job on Prism.
            handle.timeout = None

            def bound_handle(final_options: PipelineOptions) -> Any:
                handle.options = final_options
                return handle

            runner.create_job_service = bound_handle
            yield {option.name: _TYPES.get(option.type, str) for option in described.options}
        except grpc.RpcError as error:
            raise _call_failure(endpoint, error) from error


@contextmanager
def _named_server(runner: PortableRunner, options: PipelineOptions) -> Iterator[Any]:
    portable = options.view_as(PortableOptions)
    try:
        handle = runner.create_job_service(options)
    except grpc.FutureTimeoutError:
        raise ShardlineError(
            f"no Beam job server answered at {portable.job_endpoint} within {portable.job_server_timeout} s; "
            "start it, or correct `beam.options.job_endpoint`"
        ) from None
    yield handle.job_service


@contextmanager
def _own_server(runner: PortableRunner, options: PipelineOptions) -> Iterator[Any]:
    """A server that Beam starts. Beam would stop it only at a normal exit, and for Flink start one more each job."""
    name = type(runner).__name__
    prism = options.view_as(PrismRunnerOptions)
    prism.prism_location = prism.prism_location or shutil.which("prism")  # Otherwise Beam downloads it.
    interrupt_handler = signal.getsignal(signal.SIGINT)
    try:
        server = runner.default_job_server(options)
        service = server.start()
    except NotImplementedError:
        raise SettingError(("beam", "options", "job_endpoint"), f"is required for {name}") from None
    except (OSError, RuntimeError, ValueError) as error:
        remedy = "name a running one in `beam.options.job_endpoint`"
        if name in _LOCATION_OPTIONS:
            remedy += f", or its program in `beam.options.{_LOCATION_OPTIONS[name]}`"
        raise ShardlineError(f"{name} could not start a job server: {last_line(str(error))}; {remedy}") from error
    try:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, interrupt_handler)  # Beam's own stops the server under the running job.
        yield service
    finally:
        server.stop()


def _call_failure(endpoint: str | None, error: Any) -> ShardlineError:
    server = f"the Beam job server at {endpoint}" if endpoint else "the Beam job server"
    if error.code() == grpc.StatusCode.UNAVAILABLE:
        return ShardlineError(
            f"{server} went away; see its log, and check that it can reach `beam.options.environment_config`"
        )
    return ShardlineError(f"{server} refused the job: {last_line(error.details() or error.code().name)}")


def job_failure(report: str) -> ShardlineError:
    """The error for a failed job. A job server hands a worker's exception on only as text, with its traceback."""
    unfit = _UNFIT_WORKER.search(last_line(report))
    if unfit:
        return UnfitWorkerError(unfit[1])
    if _MISSING_CODE.search(report):
        return UnfitWorkerError(
            "Beam's workers lack this version of Shardline; run them in the image of images/beam-worker, "
            "built from the step's"
        )
    return JobFailedError(f"the Beam job failed: {last_line(report)}")


def last_line(report: str) -> str:
    """The exception at the end of a Python traceback or a Java stack trace, without the stage that Beam adds."""
    lines = [line for line in report.splitlines() if line and not line[0].isspace()]
    return lines[-1].partition(" [while running")[0] if lines else "no reason was given"
