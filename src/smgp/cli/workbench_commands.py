"""The commands of the kernel workbench."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from smgp.cli.options import Device, Json, NumberFormat
from smgp.workbench.request import Request

commands = typer.Typer(rich_markup_mode=None)

_OPERATIONS = "matmul, matmul_relu, vector_add, spmm, relu or conv2d"

Sizes = Annotated[
    list[str] | None,
    typer.Option("--size", help="The problem's size, as 1024; or one of its sizes, as k=64. May be repeated."),
]


@commands.command()
def doctor(
    device: Annotated[str | None, typer.Option(help="Measure only this device. [default: all]")] = None,
    format: NumberFormat = None,
    json: Json = False,
) -> None:
    """Measure each device's peak rates, and list missing tools."""
    from smgp.cli.doctor import doctor_report

    doctor_report(device, format).show(json)


@commands.command()
def init(
    operation: Annotated[str, typer.Argument(help=f"{_OPERATIONS}.")],
    out: Annotated[Path | None, typer.Option(help="The folder for it. [default: OPERATION_kernel]")] = None,
    triton: Annotated[bool, typer.Option("--triton", help="Write it in Triton.")] = False,
    builtin: Annotated[
        bool, typer.Option("--builtin", help="Write the kernel that executors run, for --device, --format and --size.")
    ] = False,
    device: Device = None,
    format: NumberFormat = None,
    sizes: Sizes = None,
    json: Json = False,
) -> None:
    """Write a working kernel to start from.

    The folder also gets its NumPy reference and its launch description.
    """
    from smgp.cli.workbench import init_report

    request = Request(operation, device, format, tuple(sizes or ()))
    init_report(request, out or Path(f"{operation}_kernel"), builtin, triton).show(json)


def _request(
    target: Annotated[str, typer.Argument(help=f"A folder from `smgp init`, a kernel file, or {_OPERATIONS}.")],
    device: Device = None,
    format: NumberFormat = None,
    sizes: Sizes = None,
    operator: Annotated[
        str | None, typer.Option("--op", help="What a single kernel file computes. [default: guessed from its name]")
    ] = None,
    kernel: Annotated[str | None, typer.Option(help="Which of several kernels; a template as f<64>.")] = None,
    grid: Annotated[str | None, typer.Option(help="Groups on each axis, as 64,64 or 'ceil(n/16),ceil(m/16)'.")] = None,
    block: Annotated[str | None, typer.Option(help="Threads of a group on each axis, as 16,16.")] = None,
    shared_bytes: Annotated[str | None, typer.Option(help="A CUDA kernel's dynamic shared memory.")] = None,
    runs: Annotated[
        int | None, typer.Option(min=1, max=10**6, help="Timed runs. [default: what fits in 2 s; 5 to 200]")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Chooses the inputs.")] = 0,
    timeout: Annotated[
        float, typer.Option(min=0.001, help="Seconds after which one run of your kernel counts as hung.")
    ] = 60,
    untuned: Annotated[bool, typer.Option("--untuned", help="Leave out what `smgp tune` has found.")] = False,
) -> Request:
    launch = operator, kernel, grid, block, shared_bytes
    return Request(target, device, format, tuple(sizes or ()), *launch, runs, seed, timeout, untuned=untuned)


def _with_request_options(command: Callable[..., None], *left_out: str) -> Callable[..., None]:
    """Replace a command's first parameter by the options of `_request`. Typer reads options from the signature."""
    shared = {name: each for name, each in inspect.signature(_request).parameters.items() if name not in left_out}
    _, *own = inspect.signature(command).parameters.values()

    def call(**options: Any) -> None:
        request = _request(**{name: options.pop(name) for name in shared})
        command(request, **options)

    call.__name__, call.__doc__ = command.__name__, command.__doc__
    vars(call)["__signature__"] = inspect.Signature([*shared.values(), *own])
    return call


@commands.command()
@_with_request_options
def bench(request: Request, json: Json = False) -> None:
    """Check a kernel's results on random data, then time it.

    The exit status is 1 if the kernel fails.
    """
    from smgp.cli.workbench import run

    raise typer.Exit(run(request, None, json))


@commands.command()
@_with_request_options
def profile(
    request: Request,
    plot: Annotated[Path | None, typer.Option(help="Draw the roofline to a .png, .svg or .pdf.")] = None,
    json: Json = False,
) -> None:
    """Check and time a kernel, and place it on the roofline.

    The roofline's ceilings are measured in the same run, and the report says what to try next. The exit status is 1 if
    the kernel fails.
    """
    from smgp.cli.workbench import run

    raise typer.Exit(run(request._replace(with_roofline=True), plot, json))


def tune(
    request: Request,
    seconds: Annotated[float, typer.Option(min=0, max=10**6, help="How long to search.")] = 60,
    propose: Annotated[
        str | None,
        typer.Option(
            metavar="COMMAND",
            help="Instead, try the kernels that this command prints. It gets JSON on stdin. They run with your rights.",
        ),
    ] = None,
    json: Json = False,
) -> None:
    """Find the fastest configuration for this device, and keep it.

    Each one is validated before it is timed. Executors then use a built-in operation's winner, and `smgp bench` a
    folder's. The exit status is 1 if the kernel fails as it is.
    """
    from smgp.cli.tune import run

    raise typer.Exit(run(request, seconds, propose, json))


commands.command()(_with_request_options(tune, "runs", "untuned"))
