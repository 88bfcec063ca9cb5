"""The command that writes the tables of the manual's examples."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from shardline.cli.terminal import console
from shardline.installation import require_full
from shardline.wording import counted

app = typer.Typer()

Folder = Annotated[Path, typer.Argument(metavar="FOLDER", help="Where the files go.")]


@app.command()
def sample(folder: Folder = Path()) -> None:
    """Write the made-up tables of a web shop, on which the manual's examples run."""
    require_full("writing the sample")
    from shardline.sample.files import write_sample

    rows_by_entry: Counter[str] = Counter()
    for path, rows in write_sample(folder).items():
        name, slash, _ = path.partition("/")
        rows_by_entry[name + slash] += rows
    for entry, rows in rows_by_entry.items():
        console(stderr=True).print(f"{entry:<15} {counted(rows, 'row'):>11}")
