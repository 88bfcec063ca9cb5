"""The commands that orchestrators need."""

from pathlib import Path
from typing import Annotated

import typer

from shardline import api
from shardline.cli import options
from shardline.cli.terminal import Terminal
from shardline.errors import InputError
from shardline.installation import import_extra
from shardline.orchestration import required_plugins, step_pods
from shardline.orchestration.kubeflow import versions
from shardline.orchestration.recording import settings_until
from shardline.spec.pipeline import Pipeline
from shardline.spec.urls import redacted
from shardline.steps.graph import Graph, graph_of

app = typer.Typer()

Until = Annotated[str | None, typer.Option(metavar="STEP", help="Leave out the steps after this one.")]
Window = Annotated[
    str | None,
    typer.Option(metavar="LENGTH", help="Set `start` and `end` to this long, like 30d, up to the scheduled time."),
]


@app.command("compile")
def compile_(
    file: options.File,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="Where to write.")],
    root: options.Root = None,
    until: Until = None,
    window: Window = None,
    kfp_version: Annotated[
        str | None, typer.Option(metavar="VERSION", help="That of your back end, to refuse what it cannot run.")
    ] = None,
    set: options.Set = None,
    param: options.Param = None,
) -> None:
    """Write a Kubeflow pipeline. What you set here becomes the defaults of its form."""
    pipeline = api.load(file, root=root, set=options.settings(set), params=options.texts(param, "--param"))
    if output.exists() and output.samefile(file):
        raise InputError(f"{output} is the pipeline file itself; write somewhere else")
    if kfp_version:
        versions.check(kfp_version, window)
    compiler = import_extra("shardline.orchestration.kubeflow.compiler", "compile", "kubeflow")
    graph = graph_of(pipeline, until)
    account = step_pods.service_account(graph, pipeline)
    compiler.compile_to(output, graph, settings_until(pipeline, until), window)

    _warn(graph, pipeline)
    if window and not kfp_version:
        oldest = versions.named(versions.OLDEST_WITH_WINDOW)
        Terminal("compile").notice(f"--window needs Kubeflow Pipelines {oldest} or later; --kfp-version checks yours")
    if account:
        Terminal("compile").notice(f"a compiled pipeline holds no service account; start its runs as {account}")
    print(f"Wrote {output}. Upload it in the Kubeflow Pipelines UI, or start a run with `shardline submit`.")


@app.command()
def submit(
    file: options.File,
    host: Annotated[
        str | None, typer.Option(metavar="URL", envvar="KF_PIPELINES_ENDPOINT", help="The Kubeflow Pipelines API.")
    ] = None,
    namespace: Annotated[str | None, typer.Option(metavar="NAME", help="Yours, where there are several users.")] = None,
    experiment: Annotated[str | None, typer.Option(metavar="NAME", help="By default, the pipeline's name.")] = None,
    schedule: Annotated[str | None, typer.Option(metavar="CRON", help="Make a recurring run: '0 2 * * *'.")] = None,
    since: Annotated[str | None, typer.Option(metavar="TIME", help="Also make up the runs due since then.")] = None,
    window: Window = None,
    root: options.Root = None,
    until: Until = None,
    set: options.Set = None,
    param: options.Param = None,
) -> None:
    """Start a run, or a recurring run, on Kubeflow Pipelines."""
    pipeline = api.load(file, root=root, set=options.settings(set), params=options.texts(param, "--param"))
    submission = import_extra("shardline.orchestration.kubeflow.submission", "submit", "kubeflow")
    target = submission.Target(host, namespace, experiment)
    run_id = submission.submit(pipeline, target, until=until, window=window, schedule=schedule, since=since)
    _warn(graph_of(pipeline, until), pipeline)

    message = f"Created recurring run {run_id}" if schedule else f"Created run {run_id}"
    if host:
        page = "recurringrun" if schedule else "runs"
        message += f": {redacted(host).rstrip('/')}/#/{page}/details/{run_id}"
    print(message)


@app.command(hidden=True)
def gate(verdict: str) -> None:
    """Exit with status 3 unless the verdict is that a step passed. KFP's gate component runs this."""
    from shardline.orchestration.kubeflow import task

    task.check_verdict(verdict)


def _warn(graph: Graph, pipeline: Pipeline) -> None:
    """Tell what is likely to go wrong once the steps run in pods."""
    warnings = [step_pods.describe_unshared(key, path) for key, path in step_pods.unshared_paths(pipeline).items()]
    warnings += step_pods.exposed_variables(pipeline)
    warnings += required_plugins.warnings_of(graph.steps, pipeline)
    for step in graph.steps:
        warnings += step_pods.warnings_of(step, pipeline)
    terminal = Terminal("")
    for warning in warnings:
        terminal.notice(warning)
