"""The commands that write or describe a pipeline file, and run it or one of its steps."""

import json
import os
import shlex
from pathlib import Path
from typing import Annotated

import typer

from shardline import api
from shardline.cli import options
from shardline.cli.summary import print_summary
from shardline.cli.terminal import console, showing_progress
from shardline.errors import InputError
from shardline.orchestration import transport
from shardline.orchestration.local import Run
from shardline.orchestration.transport import PIPELINE_VARIABLE
from shardline.spec.loading import PipelineLike
from shardline.spec.pipeline import Pipeline
from shardline.steps.table import STEPS, step_named

app = typer.Typer()


@app.command()
def init(
    source: options.Source,
    label: Annotated[str, typer.Option(metavar="COLUMN", help="The column to predict.")],
    output: Annotated[str, typer.Option("--output", "-o", metavar="FILE", help="Where to write.")] = "pipeline.yaml",
    set: options.Set = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
) -> None:
    """Write a pipeline file with the schema and features found in a source."""
    with showing_progress("init"):
        path = api.init(source, label, output, set=options.settings(set), force=force)
    from shardline.steps.proposal_model import ASKING_FOR_MORE

    print(f"Wrote {path}. Look it over, then: shardline run {shlex.quote(str(path))}")
    if ASKING_FOR_MORE in path.read_text(encoding="utf-8"):  # The file says it only where it would work.
        print(ASKING_FOR_MORE)


@app.command()
def schema() -> None:
    """Print the JSON Schema of a pipeline file, with the keys of the installed plug-ins."""
    print(json.dumps(Pipeline.model_json_schema(), indent=1))


@app.command()
def run(
    file: options.File,
    root: options.Root = None,
    until: Annotated[str | None, typer.Option(metavar="STEP", help="Stop after this step.")] = None,
    set: options.Set = None,
    param: options.Param = None,
    as_json: options.Json = False,
) -> None:
    """Run a pipeline here. Steps whose result is in the cache do nothing."""
    settings = options.settings(set)
    params = options.texts(param, "--param")
    with showing_progress("run"):
        finished = api.run(file, root=root, until=until, set=settings, params=params)
    _print_run(finished, as_json)


@app.command()
def step(
    name: Annotated[str, typer.Argument(metavar="NAME", help=f"One of {', '.join(STEPS)}.")],
    file: Annotated[
        str | None,
        typer.Argument(metavar="[FILE]", help=f"The pipeline file or its URI; else its text in ${PIPELINE_VARIABLE}."),
    ] = None,
    input: Annotated[
        options.Pairs,
        typer.Option(metavar="STEP=URI", help="An earlier step's artifact; for ingest's, any folder of Parquet."),
    ] = None,
    root: options.Root = None,
    set: options.Set = None,
    param: options.Param = None,
    as_json: options.Json = False,
    result: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the result or the error here, as short JSON.")
    ] = None,
    run: Annotated[
        str | None, typer.Option(metavar="NAME", help="The run that this is part of. Its steps share one report.")
    ] = None,
    node: Annotated[str | None, typer.Option(hidden=True, help="Its name in the run's record.")] = None,
    kfp: Annotated[str | None, typer.Option(hidden=True, help="KFP's executor input, in place of the rest.")] = None,
    once: Annotated[bool, typer.Option("--once", hidden=True, help="With --kfp: one try, in this process.")] = False,
) -> None:
    """Run one step, on artifacts that you name."""
    if kfp is not None:
        _run_under_kubeflow(name, kfp, once)
        return
    try:
        inputs = options.texts(input, "--input")
        params = options.texts(param, "--param")
        settings = options.settings(set)
        with showing_progress(name):
            pipeline = _pipeline(name, file)
            done = api.step(name, pipeline, inputs=inputs, root=root, set=settings, params=params, run=run, node=node)
    except Exception as error:
        if result:
            result.write_bytes(transport.encode_result(error))
        raise
    if result:
        result.write_bytes(transport.encode_result(done))
    _print_run(Run({name: done}, done.report), as_json)


def _run_under_kubeflow(name: str, executor_input: str, once: bool) -> None:
    from shardline.orchestration.kubeflow import task

    with showing_progress(name):
        if once:
            task.run(step_named(name), executor_input)
        else:
            raise typer.Exit(task.run_with_retries(step_named(name), executor_input))


def _pipeline(step: str, file: str | None) -> PipelineLike:
    """A local file as it is named, or else the pipeline at a URI or in the environment."""
    if file is not None and "://" not in file:
        return file
    uri_or_text = file or os.environ.get(PIPELINE_VARIABLE)
    if not uri_or_text:
        raise InputError(f"name a pipeline file, or put its text in {PIPELINE_VARIABLE}")
    return transport.unpacked(uri_or_text, defaults=step_named(step).defaults)


def _print_run(finished: Run, as_json: bool) -> None:
    print_summary(finished, console(stderr=as_json))
    if as_json:
        print(json.dumps(finished.as_json()))
