"""Reaching the job server of a portable runner (Prism, Flink or Spark), and reading why a job failed on it."""

import re
import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import grpc
from apache_beam.options.pipeline_options import JobServerOptions, PipelineOptions, PortableOptions, PrismRunnerOptions
from apache_beam.portability.api import beam_job_api_pb2 as job_api
from apache_beam.portability.api import beam_job_api_pb2_grpc as job_services
from apache_beam.runners.portability.portable_runner import JobServiceHandle, PortableRunner

from shardline.compute.beam_workers import UnfitWorkerError
from shardline.errors import SettingError, ShardlineError

_TYPES = {job_api.PipelineOptionType.BOOLEAN: bool, job_api.PipelineOptionType.INTEGER: int}
_LOCATION_OPTIONS = {
    "PrismRunner": "prism_location",
    "FlinkRunner": "flink_job_server_jar",
    "SparkRunner": "spark_job_server_jar",
}
# Beam leaves it out, and without it Spark on Java 17 waits for ever for a task that has failed.
_SPARK_JVM_FLAG = "--add-opens=java.base/sun.security.action=ALL-UNNAMED"
_PREAMBLE = re.compile(r"^Pipeline \S+ failed in state \w+: ")
_EXCEPTION = re.compile(r"\w(Error|Exception): ")
_UNFIT_WORKER = re.compile(rf"{UnfitWorkerError.__name__}: (.*)")
_MISSING_CODE = re.compile(r"No module named 'shardline|Can't get attribute .* on <module 'shardline")


class JobFailedError(ShardlineError):
    """A job has failed in a way that a second submission may not, as when a worker is lost."""


class _Submitter(JobServiceHandle):
    """Beam's way to submit a job, fit for one that is long or whose server dies."""

    def __init__(self, service: Any, options: PipelineOptions) -> None:
        super().__init__(service, options, retain_unknown_options=True)
        # Beam puts `job_server_timeout` on the stream of the job's states too, which ends any longer job on Prism.
        self.timeout = None

    def run(self, preparation_id: str) -> tuple[str, Iterator[Any], Iterator[Any]]:
        job_id, messages, states = super().run(preparation_id)
        return job_id, _until_broken(messages), states


def _until_broken(messages: Iterator[Any]) -> Iterator[Any]:
    """Beam reads these in a thread, which would print a traceback. The stream of states reports the same break."""
    with suppress(grpc.RpcError):
        yield from messages


@contextmanager
def connected(runner: PortableRunner, options: PipelineOptions) -> Iterator[dict[str, type] | None]:
    """Bind a runner to its job server for the length of the block.

    Gives the server's own options with their types, or None if it cannot list them.
    """
    portable = options.view_as(PortableOptions)
    find_server = _named_server if portable.job_endpoint else _own_server
    with find_server(runner, options) as service:
        runner.create_job_service = partial(_Submitter, service)
        try:
            yield _server_options(service, portable.job_server_timeout)
        except grpc.RpcError as error:
            raise _call_failure(portable.job_endpoint, error) from error


def _server_options(service: Any, timeout: int) -> dict[str, type] | None:
    if not isinstance(service, job_services.JobServiceStub):  # As with `flink_submit_uber_jar`, which has no server.
        return None
    described = service.DescribePipelineOptions(job_api.DescribePipelineOptionsRequest(), timeout=timeout)
    return {option.name: _TYPES.get(option.type, str) for option in described.options}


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
    if name == "SparkRunner":
        java = options.view_as(JobServerOptions)
        java.job_server_jvm_properties = [*java.job_server_jvm_properties, _SPARK_JVM_FLAG]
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
        raise ShardlineError(f"{name} could not start a job server: {_reason(str(error))}; {remedy}") from error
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
    return ShardlineError(f"{server} refused the job: {_reason(error.details() or error.code().name)}")


def job_failure(report: str) -> ShardlineError:
    """The error for a failed job. A job server hands a worker's exception on only as text, with its traceback."""
    reason = _reason(report)
    unfit = _UNFIT_WORKER.search(reason)
    if unfit:
        return UnfitWorkerError(unfit[1])
    if _MISSING_CODE.search(report):
        return UnfitWorkerError(
            "Beam's workers lack this version of Shardline; run them in the image of images/beam-worker, "
            "built from the step's"
        )
    if "ConnectException" in reason:
        reason += (
            "; check that the job server can reach its cluster, "
            "and that a worker pool listens at `beam.options.environment_config`"
        )
    return JobFailedError(f"the Beam job failed: {reason}")


def _reason(report: str) -> str:
    """The last exception in a Python traceback or a Java stack trace, without what Beam puts around it."""
    lines = [line for line in _PREAMBLE.sub("", report).splitlines() if line and not line[0].isspace()]
    exceptions = [line for line in lines if _EXCEPTION.search(line)]
    candidates = exceptions or lines or ["no reason was given"]
    return candidates[-1].removeprefix("Caused by: ").partition(" [while running")[0]
