"""The commands that show and manage dispatch."""

import typer

commands = typer.Typer(rich_markup_mode=None)
