"""The commands that orchestrators need."""

import typer

app = typer.Typer()
