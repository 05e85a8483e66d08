"""A command under `mpiexec`: joining the other ranks, and leaving all output to the first."""

from __future__ import annotations

import io
import os
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from importlib import import_module

from smgp.executors.ranks.mpi import team_of
from smgp.executors.ranks.team import ALONE, Team

# Where MPICH and its relatives, Open MPI and Slurm give the number of processes that they started, and this one's rank.
_LAUNCHERS = (
    ("PMI_SIZE", "PMI_RANK"),
    ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"),
    ("SLURM_STEP_NUM_TASKS", "SLURM_PROCID"),
)


@contextmanager
def joining_ranks(uses_mpi: bool) -> Iterator[Team]:
    """With `uses_mpi`, an error on any rank is raised on rank 0, and the others exit in silence."""
    started, rank = _launched()
    if not uses_mpi:
        if started > 1 and not rank:
            message = f"{started} copies were started, and each solves the whole graph; to share the work, pass --mpi"
            warnings.warn(message, stacklevel=1)
        yield ALONE
        return
    try:
        world = import_module("mpi4py.MPI").COMM_WORLD
    except (ImportError, RuntimeError) as error:
        raise ValueError(f"--mpi needs mpi4py and an MPI library; install smgpu's mpi extra ({error})") from None
    if started > world.size:
        raise ValueError(
            f"{started} processes were started, but MPI joined only {world.size}; start them with the mpiexec of the "
            "library that mpi4py uses"
        )
    with ExitStack() as quiet:
        if world.rank:
            quiet.enter_context(redirect_stdout(io.StringIO()))
            quiet.enter_context(redirect_stderr(io.StringIO()))
        try:
            with (team := team_of(world)).together():
                yield team
        except Exception:
            if world.rank:
                raise SystemExit(2) from None
            raise


def _launched() -> tuple[int, int]:
    for names in _LAUNCHERS:
        size, rank = (os.environ.get(name, "") for name in names)
        if size.isdecimal() and rank.isdecimal():
            return int(size), int(rank)
    return 1, 0
