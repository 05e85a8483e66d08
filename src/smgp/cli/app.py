"""The commands and their options."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from smgp import __version__
from smgp.cli import dispatch_commands, workbench_commands
from smgp.cli.help import SectionedGroup, command_group
from smgp.cli.options import Device, DeviceOrSoftware, InputFormat, Json, NumberFormat
from smgp.cli.warned import showing_warnings

app = typer.Typer(
    cls=SectionedGroup,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(dispatch_commands.commands)
app.add_typer(workbench_commands.commands)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"smgp {__version__}")
        raise typer.Exit


@app.callback()
def root(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_print_version)] = False,
) -> None:
    """Spectral graph analysis and matmul on interchangeable devices."""
    context.with_resource(showing_warnings())


@app.command()
def spectral(
    file: Annotated[Path, typer.Argument(help="A graph file, or with --points a table; perhaps compressed.")],
    k: Annotated[int, typer.Option("-k", help="How many eigenvalues.")] = 8,
    device: DeviceOrSoftware = None,
    format: NumberFormat = None,
    tol: Annotated[float | None, typer.Option(help="Bound on errors and residuals. [default: by format]")] = None,
    rtol: Annotated[float | None, typer.Option(help="Bound on each value's relative error. [default: 1e-4]")] = None,
    unnormalized: Annotated[bool, typer.Option("--unnormalized", help="Use the Laplacian D - A.")] = False,
    largest_component: Annotated[bool, typer.Option("--largest-component", help="Drop all other nodes.")] = False,
    clusters: Annotated[int | None, typer.Option(help="Also sort the nodes into this many clusters.")] = None,
    out: Annotated[Path | None, typer.Option(help="Write vectors and clusters to a .npz or .csv file.")] = None,
    plot: Annotated[Path | None, typer.Option(help="Draw spectrum and embedding to a .png, .svg or .pdf.")] = None,
    points: Annotated[
        bool,
        typer.Option("--points", help="Join the rows of a CSV, Parquet or .npy table to their nearest neighbours."),
    ] = False,
    neighbors: Annotated[int | None, typer.Option(help="How many, with --points. [default: 10]")] = None,
    header: Annotated[bool | None, typer.Option(help="Whether a text table has a header. [default: detect]")] = None,
    text_ids: Annotated[bool, typer.Option("--text-ids", help="Read an edge list's nodes as text.")] = False,
    input_format: InputFormat = None,
    encoding: Annotated[str | None, typer.Option(help="Of a text file, such as utf-16. [default: utf-8]")] = None,
    columns: Annotated[
        str | None,
        typer.Option(
            help="SOURCE,TARGET[,WEIGHT], or WEIGHT alone: names, or numbers from 1. With --points, the coordinates, "
            "as in x,y or 2-5."
        ),
    ] = None,
    repeats: Annotated[
        str | None, typer.Option(metavar="max|sum", help="What counts of a pair's edges. [default: max, and warn]")
    ] = None,
    bipartite: Annotated[
        bool | None, typer.Option(help="Whether sources and targets are two kinds of node. [default: as stated]")
    ] = None,
    mpi: Annotated[bool, typer.Option("--mpi", help="Share the graph among the ranks that mpiexec started.")] = False,
    json: Json = False,
) -> None:
    """Find the smallest eigenpairs of a graph's Laplacian."""
    from smgp.cli.ranks import joining_ranks
    from smgp.cli.spectral import Request, run
    from smgp.files.graphs.reading import Options

    with joining_ranks(mpi) as team:
        reading = Options(
            input_format, encoding, columns, repeats, bipartite, header, text_ids, points=points, team=team
        )
        solve = k, device, format, tol, rtol, not unnormalized
        run(Request(file, *solve, largest_component, clusters, out, plot, reading, neighbors)).show(json)


@app.command()
def matmul(
    a: Annotated[Path, typer.Argument(help="The left matrix, a .npy file.")],
    b: Annotated[Path, typer.Argument(help="The right matrix, a .npy file.")],
    out: Annotated[Path, typer.Option(help="Where to write the product, a .npy file.")],
    device: DeviceOrSoftware = None,
    format: NumberFormat = None,
    json: Json = False,
) -> None:
    """Multiply two matrices."""
    from smgp.cli.matmul import run

    run(a, b, out, device, format).show(json)


@app.command()
def diff(
    device: Device = None,
    op: Annotated[str | None, typer.Option(help="Check only this instruction.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="Chooses the inputs.")] = 0,
    format: Annotated[
        str | None, typer.Option(help="Check only this format: float32, float64, q8.24, q16.16, index or bits.")
    ] = None,
    seconds: Annotated[float, typer.Option(help="Then go on with random cases for this long.")] = 0,
    timeout: Annotated[float, typer.Option(help="A case fails if the device takes more seconds than this.")] = 120,
    save: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="A new folder for the first failure, and its trace.")
    ] = None,
    replay: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Run only the case that was saved here.")
    ] = None,
    json: Json = False,
) -> None:
    """Compare a device with the golden model.

    The exit status is 1 if they differ.
    """
    from smgp.cli.diff import diff_report, replay_report

    if replay is None:
        report = diff_report(device, op, format, seed, seconds, timeout, save)
    elif op or format or seed or seconds:
        raise ValueError("--replay runs one saved case, so it takes no --op, --format, --seed or --seconds")
    else:
        report = replay_report(device, replay, timeout, save)
    report.show(json)
    raise typer.Exit(0 if report.facts["ok"] else 1)


@app.command()
def info(json: Json = False) -> None:
    """List the devices of this machine."""
    from smgp.cli.devices import info_report

    info_report().show(json)


@app.command(context_settings={"allow_interspersed_args": False})
def vm(
    command: Annotated[list[str], typer.Argument(help="What to run in the guest; put -- before it.")],
    kernel: Annotated[str | None, typer.Option(help="A Debian kernel whose headers are installed.")] = None,
    memory_mib: Annotated[int, typer.Option(help="The guest's RAM.")] = 2048,
    debug: Annotated[bool, typer.Option("--debug", help="Poison and check the kernel's allocations.")] = False,
    log: Annotated[Path | None, typer.Option(help="Write the kernel's console to this .log file.")] = None,
    json: Json = False,
) -> None:
    """Run a command in a virtual machine that has the card.

    The guest's /dev/smgpu0 is the simulated RTL, behind the real driver. The exit status is the command's.
    """
    from smgp.cli.vm import run
    from smgp.sim.vm.machine import Options

    raise typer.Exit(run(command, Options(kernel, memory_mib, debug, log), json))


@app.command()
def selftest(
    device: Annotated[
        str | None,
        typer.Option(help="/dev/smgpuN, sim, cocotb or any other. [default: $SMGP_DEVICE, else the card, else auto]"),
    ] = None,
    timeout: Annotated[float, typer.Option(help="A rung fails if one wait takes more seconds than this.")] = 60,
    json: Json = False,
) -> None:
    """Test a card step by step, and say what to look at.

    It stops at the first rung that fails, and the exit status is then 1.
    """
    from smgp.cli.selftest import selftest_report

    report = selftest_report(device, timeout)
    report.show(json)
    raise typer.Exit(0 if report.facts["ok"] else 1)


rtl = command_group("Export the card as Verilog or a project, or synthesise it.")
app.add_typer(rtl, name="rtl")

Card = Annotated[
    str, typer.Option(metavar="default|ecp5|u280", help="A named card. Each option that you give changes it.")
]
Lanes = Annotated[
    int,
    typer.Option(help="Multiplier lanes of each core: 2, 4, 8, 16 or 32. [default: the card's]", show_default=False),
]
MemoryBits = Annotated[int | None, typer.Option(help="Width of each memory port. [default: 32 for each lane]")]
Cores = Annotated[int | None, typer.Option(help="Copies of the datapath: a power of two. [default: the card's]")]
Channels = Annotated[int | None, typer.Option(help="Memory ports, at least one for each core. [default: the card's]")]
CacheKib = Annotated[int | None, typer.Option(help="The size of each core's cache, or 0. [default: the card's]")]
Engines = Annotated[str, typer.Option(help="Engines beside the memory instructions, with commas; or all, or none.")]
ClockMhz = Annotated[int, typer.Option(help="The clock that the card reports, and that synthesis aims for.")]


@rtl.command()
def verilog(
    context: typer.Context,
    out: Annotated[Path, typer.Option(help="Where to write the Verilog, a .v file.")] = Path("smgpu.v"),
    card: Card = "default",
    lanes: Lanes = 16,
    memory_bits: MemoryBits = None,
    cores: Cores = None,
    channels: Channels = None,
    cache_kib: CacheKib = None,
    engines: Engines = "all",
    memory_mib: Annotated[int, typer.Option(help="The size of device memory that the card reports.")] = 4096,
    clock_mhz: ClockMhz = 100,
    json: Json = False,
) -> None:
    """Write the card as one Verilog file, whose top module is smgpu."""
    from smgp.cli.rtl import configuration, verilog_report

    verilog_report(configuration(context), out).show(json)


@rtl.command()
def project(
    context: typer.Context,
    out: Annotated[Path, typer.Option(help="The folder to write, which must be new or empty.")] = Path("smgpu_u280"),
    card: Card = "default",
    lanes: Lanes = 16,
    memory_bits: MemoryBits = None,
    cores: Cores = None,
    channels: Channels = None,
    cache_kib: CacheKib = None,
    engines: Engines = "all",
    memory_mib: Annotated[int, typer.Option(help="How much of the HBM the card uses, up to 8192.")] = 4096,
    clock_mhz: ClockMhz = 100,
    json: Json = False,
) -> None:
    """Write a Vivado project that puts the card on an Alveo U280.

    It has the card, its glue to PCIe and HBM, constraints and a build script. Vivado has never opened it.
    """
    from smgp.cli.rtl import configuration, project_report

    project_report(configuration(context), out).show(json)


@rtl.command()
def synth(
    context: typer.Context,
    target: Annotated[str, typer.Option(help="ecp5 to place and route, or ultrascale to count resources.")] = "ecp5",
    card: Card = "ecp5",
    lanes: Lanes = 4,
    memory_bits: MemoryBits = None,
    cores: Cores = None,
    channels: Channels = None,
    cache_kib: CacheKib = None,
    engines: Engines = "all",
    clock_mhz: ClockMhz = 100,
    seed: Annotated[int, typer.Option(min=0, max=2**31 - 1, help="Chooses the placement.")] = 8,
    keep: Annotated[Path | None, typer.Option(help="A new folder in which to leave netlists and logs.")] = None,
    json: Json = False,
) -> None:
    """Report the card's area and clock rate.

    The exit status is 1 if it misses --clock-mhz.
    """
    from smgp.cli.rtl import configuration, synthesis_report

    report = synthesis_report(configuration(context), target, seed, keep)
    report.show(json)
    raise typer.Exit(0 if report.facts["ok"] else 1)


def main() -> None:
    try:
        app()
    except (ValueError, OSError, RuntimeError, MemoryError) as error:
        if os.environ.get("SMGP_DEBUG"):
            raise
        message = str(error) or "out of memory"
        if isinstance(error, OSError) and error.filename:
            message = f"{error.filename}: {error.strerror}"
        print(f"smgp: error: {message}", file=sys.stderr)
        sys.exit(2)
