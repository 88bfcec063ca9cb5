"""`shardline serve`."""

import json
import os
import re
import shlex
import time
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer
from pydantic import TypeAdapter, ValidationError
from rich.text import Text

from shardline import installation, progress
from shardline.api.arguments import as_uri, with_absolute_paths
from shardline.cli import options
from shardline.cli.terminal import console, short
from shardline.errors import InputError
from shardline.serving.settings import Canary, Limits, LogSettings, ModelSettings, ServeSettings
from shardline.spec import loading
from shardline.spec.origin import Origin
from shardline.spec.predict import PredictSettings, SourceChanges
from shardline.spec.units import Duration, Size

if TYPE_CHECKING:
    from shardline.serving.worker import Ready

app = typer.Typer()

_WHOLE_JOIN = re.compile(r"joins\.[^.]+")


def _flag(panel: str, metavar: str, help: str, **bounds: Any) -> Any:
    return typer.Option(metavar=metavar, help=help, rich_help_panel=panel, **bounds)


_versions = partial(_flag, "Versions")
_log = partial(_flag, "Request log")
_limit = partial(_flag, "Limits")
SetTables = Annotated[
    options.Pairs,
    typer.Option("--set", metavar="KEY=VALUE", help="Set joins.NAME.source.KEY, or joins.NAME=null for no table."),
]


@app.command()
def serve(
    model: options.Model,
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="With 0, any free one.")] = 8080,
    host: Annotated[str, typer.Option(metavar="H", help="0.0.0.0 lets other machines in.")] = "127.0.0.1",
    workers: Annotated[int, typer.Option(metavar="N", min=1, help="Processes, each with its own model.")] = 1,
    set: SetTables = None,
    param: options.Param = None,
    poll: Annotated[str, _versions("TIME", "How often to look for a new version.")] = "5s",
    refresh: Annotated[str, _versions("TIME", "How often to look for changes in the joins' tables.")] = "5m",
    canary: Annotated[float | None, _versions("SHARE", "Give a new version only this share, like 0.1.")] = None,
    canary_for: Annotated[str | None, _versions("TIME", "Give it all once it is this old.")] = None,
    stable: Annotated[int | None, _versions("N", "The version that gets the rest.", min=1)] = None,
    log: Annotated[str | None, _log("URI", "A folder for the rows and predictions, which monitor reads.")] = None,
    log_every: Annotated[str, _log("TIME", "How often to write a file.")] = "1m",
    log_buffer: Annotated[str, _log("SIZE", "The most that waits in memory to be written.")] = "128MiB",
    max_body: Annotated[str, _limit("SIZE", "Of a request.")] = "16MiB",
    max_rows: Annotated[int, _limit("N", "In a request.", min=1)] = 10_000,
    max_requests: Annotated[int, _limit("N", "That a worker has in hand at once.", min=1)] = 256,
    timeout: Annotated[str, _limit("TIME", "For a request to arrive and be scored.")] = "30s",
) -> None:
    """Answer requests for predictions over HTTP. Given the folder of all versions, follow it."""
    installation.require_full("serve")
    from shardline.serving import server

    params = options.texts(param, "--param")
    settings = ServeSettings(
        model=ModelSettings(
            as_uri(model), _table_changes(set), params, _seconds(poll, "--poll"), _seconds(refresh, "--refresh")
        ),
        canary=_canary(canary, canary_for, stable),
        limits=Limits(_bytes(max_body, "--max-body"), max_rows, _seconds(timeout, "--timeout"), max_requests),
        log=_log_settings(log, log_every, log_buffer),
        host=host,
        port=port,
        workers=workers,
    )
    with progress.watched_by(_Journal()):
        server.serve(settings, partial(_greet, settings))
    console(stderr=True).print("Stopped.")
    os._exit(0)  # A thread that is in the middle of loading a version must not hold up the exit.


class _Journal(progress.Watcher):
    """Prints notes and warnings with their times, since a server runs for weeks."""

    def notice(self, text: str) -> None:
        self._print(("note: ", "cyan"), text)

    def warning(self, text: str) -> None:
        self._print(("warning: ", "bold yellow"), text)

    def _print(self, label: tuple[str, str], text: str) -> None:
        now = time.strftime("%Y-%m-%d %H:%M:%S ")
        console(stderr=True).print(Text.assemble((now, "dim"), label, short(text)))


def _greet(settings: ServeSettings, url: str, ready: "Ready") -> None:
    out = console(stderr=True)
    out.print(Text.assemble(f"Serving {ready.name}, {ready.versions}, at ", (url, "bold")))
    if ready.follows:
        out.print(short(f"Following {settings.model.uri} for new versions and rollbacks"))
    if settings.log:
        out.print(short(f"Logging requests to {settings.log.uri}"))
    body = json.dumps({"rows": [ready.example_row]}, ensure_ascii=False)
    out.print(f"Try it, with your own values:\n  {shlex.join(['curl', f'{url}/predict', '-d', body])}")


def _table_changes(pairs: options.Pairs) -> dict[str, SourceChanges | None]:
    """None for a join whose columns the requests must bring."""
    overrides = options.settings(pairs)
    switched_off = [key for key, value in overrides.items() if value is None and _WHOLE_JOIN.fullmatch(key)]
    changes: dict[str, Any] = {}
    loading.apply_overrides(changes, {key: overrides[key] for key in overrides if key not in switched_off}, Origin())
    joins = with_absolute_paths(changes.pop("joins", {}))
    if changes:
        raise InputError(f"--set {next(iter(changes))}: serve takes only joins.NAME.source.KEY, and joins.NAME=null")
    checked = loading.section(PredictSettings, {"uri": "requests", "joins": joins})
    tables = {name: join.source for name, join in checked.joins.items()}
    return tables | {key.removeprefix("joins."): None for key in switched_off}


def _canary(share: float | None, length: str | None, stable: int | None) -> Canary | None:
    if share is None:
        if length is not None or stable is not None:
            raise InputError("--canary-for and --stable need --canary, the share of requests for the new version")
        return None
    if not 0 <= share <= 1:
        raise InputError(f"--canary is a share from 0 to 1, like 0.1 for a tenth, not {share:g}")
    return Canary(share, None if length is None else _seconds(length, "--canary-for"), stable)


def _log_settings(uri: str | None, every: str, buffer: str) -> LogSettings | None:
    if uri is None:
        return None
    return LogSettings(as_uri(uri), _seconds(every, "--log-every"), _bytes(buffer, "--log-buffer"))


def _seconds(text: str, flag: str) -> float:
    try:
        return TypeAdapter(Duration).validate_python(text)
    except ValidationError:
        raise InputError(f"{flag} takes a length of time above 0, like 30s, 10m or 2h, not {text!r}") from None


def _bytes(text: str, flag: str) -> int:
    try:
        return TypeAdapter(Size).validate_python(text)
    except ValidationError:
        raise InputError(f"{flag} takes a size above 0, like 512KiB or 64MB, not {text!r}") from None
