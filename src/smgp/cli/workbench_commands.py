"""The commands of the kernel workbench."""

import typer

commands = typer.Typer(rich_markup_mode=None)
