"""One rank of a timed solve, as `ranks.py` starts it. SLEPc's ranks run it too, in a Python without SMGPU."""

import json
import os
import sys
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import scipy.sparse as sp
from mpi4py import MPI

COMM = MPI.COMM_WORLD
LONG_SECONDS = 5  # a run this long is timed once
SHIFT = 1e-9  # makes the Laplacian definite
SLEPC_OPTIONS = {
    "Krylov-Schur": "-eps_type krylovschur -eps_smallest_real -eps_conv_abs",
    "shift-invert": "-eps_type krylovschur -st_type sinvert -eps_target 0 -eps_target_magnitude -st_ksp_type preonly "
    "-st_pc_type cholesky -st_pc_factor_mat_solver_type mumps",
    # In PETSc 3.25 both multigrid preconditioners fail on a block of several columns.
    "LOBPCG": "-eps_type lobpcg -eps_smallest_real -eps_conv_abs -st_ksp_type preonly -st_pc_type hypre "
    "-st_ksp_matsolve_batch_size 1",
    "Davidson": "-eps_type gd -eps_smallest_real -eps_conv_abs -st_ksp_type preonly -st_pc_type hypre",
}


def own_rows(folder: Path) -> sp.csr_array:
    data, indices, indptr = (np.load(folder / f"{name}.npy", mmap_mode="r") for name in ("data", "indices", "indptr"))
    n = len(indptr) - 1
    starts = indptr[n * COMM.rank // COMM.size : n * (COMM.rank + 1) // COMM.size + 1]
    own = slice(starts[0], starts[-1])
    return sp.csr_array((np.array(data[own]), np.array(indices[own]), starts - starts[0]), (len(starts) - 1, n))


def slepc(method: str, tol: float, rows: sp.csr_array, k: int) -> tuple[np.ndarray, np.ndarray]:
    from petsc4py import PETSc
    from slepc4py import SLEPc

    own, n = rows.shape
    degrees, first = rows.sum(axis=1, dtype=float), n * COMM.rank // COMM.size
    shifted = sp.csr_array(sp.diags_array((1 + SHIFT) * degrees, offsets=first, shape=(own, n)) - rows)
    pattern = shifted.indptr.astype(PETSc.IntType), shifted.indices.astype(PETSc.IntType)
    matrix = PETSc.Mat().createAIJ(((own, n), (own, n)), csr=(*pattern, shifted.data))
    scale = matrix.createVecRight()
    scale.array = degrees**-0.5
    matrix.diagonalScale(scale, scale)
    matrix.setOption(PETSc.Mat.Option.SPD, True)
    ncv = f"-eps_ncv {max(2 * k, k + 24)}" if method == "Krylov-Schur" else ""
    PETSc.Options().insertString(f"{SLEPC_OPTIONS[method]} -eps_nev {k} {ncv} -eps_tol {tol} -eps_max_it 1000000")
    solver = SLEPc.EPS().create()
    solver.setOperators(matrix)
    solver.setProblemType(SLEPc.EPS.ProblemType.HEP)
    solver.setFromOptions()
    solver.solve()
    values, vectors = np.empty(k), np.empty((own, k))
    for column in range(k):
        values[column] = solver.getEigenpair(column, scale).real - SHIFT
        vectors[:, column] = scale.array
    return values, vectors


def smgp(executor: Any, tol: float, rows: sp.csr_array, k: int) -> tuple[np.ndarray, np.ndarray]:
    pairs = executor.eigenpairs(rows, k, tol=tol)
    return pairs.values, pairs.vectors


def with_traffic(solve: Callable[[], Any]) -> tuple[Any, dict[str, Counter[str]]]:
    """What this rank sends: in the sparse products of each height and width, in sums, and in all else."""
    from smgp.executors.ranks.halo import Halo
    from smgp.executors.ranks.mpi import MpiTeam

    traffic: dict[str, Counter[str]] = {}
    exchange, reduce, exchanging, purposes = MpiTeam.start_exchange, MpiTeam._reduced, Halo.exchanging, []

    def note(purpose: str, **counts: int) -> None:
        traffic.setdefault(purpose, Counter()).update(calls=1, **counts)

    def noted_halo(halo: Halo, x: Any) -> Any:
        purposes.append("halo of {} x {}".format(*x.shape))
        return exchanging(halo, x)

    def noted_exchange(team: MpiTeam, values: Any, sent: np.ndarray, *others: Any) -> Any:
        remote = np.delete(sent, team.rank)
        size = int(remote.sum()) * values[:1].nbytes
        note(purposes.pop() if purposes else "moving rows", bytes=size, messages=int(np.count_nonzero(remote)))
        return exchange(team, values, sent, *others)

    def noted_sum(team: MpiTeam, values: Any, operation: Any) -> Any:
        note("all-reduce", bytes=8 * np.size(values))
        return reduce(team, values, operation)

    with (
        mock.patch.multiple(MpiTeam, start_exchange=noted_exchange, _reduced=noted_sum),
        mock.patch.object(Halo, "exchanging", noted_halo),
    ):
        return solve(), traffic


def main(folder: Path, contender: str, k: int, tol: float) -> None:
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, {cores[COMM.rank % len(cores)]})
    if contender in SLEPC_OPTIONS:
        solve = partial(slepc, contender, tol)
    else:
        from smgp import HWExecutor, SoftwareExecutor

        executor = SoftwareExecutor(comm=COMM) if contender == "software" else HWExecutor(contender, comm=COMM)
        solve = partial(smgp, executor, tol)
    solve, times, traffic = partial(solve, own_rows(folder), k), [], {}
    # A device's first run may compile kernels.
    while len(times) < (1 if times and times[0] > LONG_SECONDS and contender != "opencl" else 2):
        COMM.Barrier()
        start = time.perf_counter()
        (values, vectors), traffic = (solve(), {}) if contender in SLEPC_OPTIONS else with_traffic(solve)
        times.append(COMM.allreduce(time.perf_counter() - start, MPI.MAX))
    np.save(folder / f"vectors-{COMM.size}-{COMM.rank}.npy", vectors)
    all_traffic = COMM.gather(traffic)
    if not COMM.rank:
        print(json.dumps({"seconds": min(times), "values": values.tolist(), "traffic": all_traffic}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]), float(sys.argv[4]))
