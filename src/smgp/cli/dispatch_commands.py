"""The commands that show and manage dispatch."""

from typing import Annotated

import typer

from smgp.cli.help import command_group
from smgp.cli.options import Json

commands = typer.Typer(rich_markup_mode=None)
policy = command_group("See how @optimize chooses a device.")
cache = command_group("List or clear the winners of tune and the decisions of @optimize.")
config = command_group("Show the settings of @optimize.")
for name, group in (("policy", policy), ("cache", cache), ("config", config)):
    commands.add_typer(group, name=name)


@policy.command()
def explain(
    operation: Annotated[str, typer.Argument(help="matmul, matmul_relu, spmm, relu, conv2d or conv2d_relu.")],
    arg_shape: Annotated[list[str], typer.Option(help="An array's shape, such as 512x512. Give one for each.")],
    dtype: Annotated[str, typer.Option(help="float32 or float64.")] = "float32",
    function: Annotated[
        str | None, typer.Option(help="Your own function, as MODULE:NAME. [default: a plain one in NumPy]")
    ] = None,
    policy: Annotated[str | None, typer.Option("--policy", "--mode", help="benchmark or order_probe.")] = None,
    prefer: Annotated[str | None, typer.Option(help="The candidates in order, with commas.")] = None,
    format: Annotated[str | None, typer.Option(help="Compute in this format. [default: the arrays' own]")] = None,
    warmup: Annotated[int | None, typer.Option(help="Untimed calls of each candidate.")] = None,
    iters: Annotated[int | None, typer.Option(help="Timed calls of each candidate.")] = None,
    stride: Annotated[int | None, typer.Option(help="A convolution's stride. [default: the function's]")] = None,
    padding: Annotated[int | None, typer.Option(help="Its padding. [default: the function's]")] = None,
    row_entries: Annotated[int, typer.Option(min=1, help="Entries in each row of spmm's random matrix.")] = 8,
    stats: Annotated[bool, typer.Option("--stats", help="Also show the spread of the times.")] = False,
    json: Json = False,
) -> None:
    """Choose a device now, and show why.

    The choice is compared with the stored decisions, and is not stored itself.
    """
    from smgp.cli.explain import Request, run

    settings = {"policy": policy, "prefer": prefer, "format": format, "warmup": warmup, "iters": iters}
    options = {"stride": stride, "padding": padding}
    run(Request(operation, arg_shape, dtype, function, row_entries, options, settings), stats).show(json)


@cache.command("list")
def list_decisions(json: Json = False) -> None:
    """List the stored decisions and winners."""
    from smgp.cli.decisions import list_report

    list_report().show(json)


@cache.command()
def clear(
    only: Annotated[str | None, typer.Option(metavar="decisions|winners", help="Keep the others.")] = None,
    json: Json = False,
) -> None:
    """Forget the stored decisions and winners. Built simulators and kernels stay."""
    from smgp.cli.decisions import clear_report

    clear_report(only).show(json)


@config.command("list")
def list_settings(json: Json = False) -> None:
    """List each setting, its value and where that comes from."""
    from smgp.cli.decisions import config_report

    config_report().show(json)


@commands.command()
def kpi(json: Json = False) -> None:
    """Sum up the stored decisions: devices, times and speed-ups."""
    from smgp.cli.decisions import kpi_report

    kpi_report().show(json)
