"""The commands of the kernel workbench."""

from pathlib import Path
from typing import Annotated

import typer

from smgp.cli.options import Device, Json, NumberFormat

commands = typer.Typer(rich_markup_mode=None)

_OPERATIONS = "matmul, vector_add, spmm, relu or conv2d"
Target = Annotated[str, typer.Argument(help=f"A folder from `smgp init`, a .cu or .cl file, or {_OPERATIONS}.")]
Sizes = Annotated[
    list[str] | None, typer.Option("--size", help="The problem's size, as 1024; or one of its sizes, as k=64. Repeats.")
]
Operator = Annotated[str | None, typer.Option("--op", help="What a lone file computes. [default: by its name]")]
KernelName = Annotated[str | None, typer.Option(help="Which kernel, if the file has several.")]
Grid = Annotated[str | None, typer.Option(help="Groups on each axis, as 64,64 or 'ceil(n/16),ceil(m/16)'.")]
Block = Annotated[str | None, typer.Option(help="Threads of a group on each axis, as 16,16.")]
Runs = Annotated[int | None, typer.Option(min=1, max=10**6, help="Timed runs. [default: what fits in 2 s; 5 to 200]")]
Seed = Annotated[int, typer.Option(min=0, help="Chooses the inputs.")]
Timeout = Annotated[float, typer.Option(min=0.001, help="Seconds after which one run of your kernel counts as hung.")]


@commands.command()
def doctor(
    device: Annotated[str | None, typer.Option(help="Measure only this device. [default: all]")] = None,
    format: NumberFormat = None,
    json: Json = False,
) -> None:
    """Measure each device's peaks, and list the tools that are present or missing."""
    from smgp.cli.doctor import doctor_report

    doctor_report(device, format).show(json)


@commands.command()
def init(
    operation: Annotated[str, typer.Argument(help=f"{_OPERATIONS}.")],
    out: Annotated[Path | None, typer.Option(help="The folder for it. [default: OPERATION_kernel]")] = None,
    json: Json = False,
) -> None:
    """Write a working kernel, its NumPy reference and its launch description."""
    from smgp.cli.workbench import init_report

    init_report(operation, out or Path(f"{operation}_kernel")).show(json)


@commands.command()
def bench(
    target: Target,
    device: Device = None,
    format: NumberFormat = None,
    sizes: Sizes = None,
    operator: Operator = None,
    kernel: KernelName = None,
    grid: Grid = None,
    block: Block = None,
    runs: Runs = None,
    seed: Seed = 0,
    timeout: Timeout = 60,
    json: Json = False,
) -> None:
    """Validate a kernel on random data, then time it; exit with 1 if it fails."""
    from smgp.cli.workbench import Request, run

    request = Request(target, device, format, tuple(sizes or ()), operator, kernel, grid, block, runs, seed, timeout)
    raise typer.Exit(run(request, None, json))


@commands.command()
def profile(
    target: Target,
    device: Device = None,
    format: NumberFormat = None,
    sizes: Sizes = None,
    operator: Operator = None,
    kernel: KernelName = None,
    grid: Grid = None,
    block: Block = None,
    runs: Runs = None,
    seed: Seed = 0,
    timeout: Timeout = 60,
    plot: Annotated[Path | None, typer.Option(help="Draw the roofline to a .png, .svg or .pdf.")] = None,
    json: Json = False,
) -> None:
    """As bench, then place it on the device's measured roofline and say what to try."""
    from smgp.cli.workbench import Request, run

    request = Request(target, device, format, tuple(sizes or ()), operator, kernel, grid, block, runs, seed, timeout)
    raise typer.Exit(run(request._replace(with_roofline=True), plot, json))
