"""The command that checks a pipeline's surroundings."""

import json
from typing import Annotated

import typer
from rich.text import Text

from shardline import api
from shardline.cli import options
from shardline.cli.terminal import console, short, showing_progress
from shardline.errors import InputError
from shardline.wording import counted

app = typer.Typer()

_MARKS = {"ok": ("✓ ", "green"), "warning": ("! ", "yellow"), "failed": ("✗ ", "bold red")}


@app.command()
def doctor(
    file: options.File,
    pods: Annotated[
        bool | None,
        typer.Option(
            "--pods/--no-pods",
            help="Whether the steps will run as pods. They will with `resources` in the file, --namespace or --host.",
            show_default=False,
        ),
    ] = None,
    namespace: Annotated[
        str | None, typer.Option(metavar="NAME", help="Where the pods will run. By default, the kubeconfig's.")
    ] = None,
    host: Annotated[str | None, typer.Option(metavar="URL", help="Also check this Kubeflow Pipelines API.")] = None,
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", min=1, help="How long to wait for each pod that it starts.")
    ] = 600,
    root: options.Root = None,
    set: options.Set = None,
    param: options.Param = None,
    as_json: options.Json = False,
) -> None:
    """Check the store, the source and the cluster before a first run. It removes all that it creates."""
    from shardline.doctor import checkup
    from shardline.doctor.target import Target

    pipeline = api.load(file, root=root, set=options.settings(set), params=options.texts(param, "--param"))
    if pods is None:
        pods = bool(namespace or host) or "resources" in pipeline.model_fields_set

    findings = []
    with showing_progress("doctor") as terminal:
        # On a terminal, lines must go through the progress display's own console to stay above it.
        output = console(stderr=as_json) if terminal.display.disable else terminal.display.console
        for finding in checkup.run(pipeline, Target(pods, namespace, host, timeout)):
            findings.append(finding)
            subject = (f"{finding.subject}: ", "bold")
            output.print(Text.assemble(_MARKS[finding.status], subject, short(finding.text)))

    if as_json:
        print(json.dumps({"findings": [finding.model_dump() for finding in findings]}))
    failures = sum(finding.status == "failed" for finding in findings)
    if failures:
        raise InputError(f"{counted(failures, 'check')} failed")
