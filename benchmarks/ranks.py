"""Measure solves across MPI ranks, each on one core with one thread: their scaling, their memory, and SLEPc's time.

A solve goes from each rank's rows of the adjacency matrix, as the graph numbers them, to its rows of the vectors.
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import scipy.sparse as sp
from graphs import FAMILIES
from solving import TOLERANCE, judge, spread

from smgp.executors.solvers.factorisation import separator_size

GRAPHS = {family.__name__: family for family in FAMILIES}
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POCL_MAX_PTHREAD_COUNT"), "1")
SLEPC_TOLERANCES = {
    "Krylov-Schur": (1e-5, 1e-7),
    "Davidson": (1e-5, 1e-7),
    "LOBPCG": (1e-5, 1e-7),
    "shift-invert": (1e-3, 1e-5, 1e-8),
}
PEER_SECONDS, START_SECONDS = 90.0, 2.0
FLAT_SEPARATOR = 1000  # below this a graph is nearly planar, so factorising is tried first
PEAK = """import resource, sys
from smgp.cli.app import main
try:
    main()
finally:
    sys.stderr.write(f"peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss}\\n")"""


def launch(ranks: int, *words: object, python: Path = Path(sys.executable), limit: float | None = None) -> str:
    """What the ranks print; with a limit, nothing if they pass it or fail. It takes that Python's `mpiexec`."""
    folder = sysconfig.get_path("scripts") if python == Path(sys.executable) else python.parent
    environment = os.environ | ONE_THREAD | {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}
    command = ["mpiexec", "-n", str(ranks), *map(str, (python, *words))]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as run:
        try:
            printed = run.communicate(timeout=limit)[0]
        except subprocess.TimeoutExpired:
            run.terminate()
            run.communicate()
            return ""
    if run.returncode and limit is None:
        raise SystemExit(f"{' '.join(command)} ended with status {run.returncode}\n{printed}")
    if run.returncode:  # such as a factorisation that outgrows the memory
        print(f"{' '.join(command)} ended with status {run.returncode}", file=sys.stderr)
        return ""
    return printed


class Case:
    def __init__(self, adjacency: sp.csr_array, folder: Path) -> None:
        self.adjacency, self._folder = adjacency, folder
        for name in ("data", "indices", "indptr"):
            np.save(folder / name, getattr(adjacency, name))

    def solve(self, contender: str, ranks: int, k: int, tol: float = TOLERANCE, **options: Any) -> dict[str, Any]:
        """The time, the values and the largest residual, which is measured here; nothing if it passes a limit."""
        worker = Path(__file__).with_name("rank_worker.py")
        if not (printed := launch(ranks, worker, self._folder, contender, k, tol, **options)):
            return {}
        result = json.loads(printed.splitlines()[-1])
        vectors = np.concatenate([np.load(self._folder / f"vectors-{ranks}-{rank}.npy") for rank in range(ranks)])
        scale = self.adjacency.sum(axis=1, dtype=float)[:, None] ** -0.5
        misfits = vectors * (1 - np.array(result["values"])) - scale * (self.adjacency @ (scale * vectors))
        return result | {"residual": float(np.linalg.norm(misfits, axis=0).max())}


def verdict(result: dict[str, Any], spectrum: list[float]) -> dict[str, Any]:
    answer = np.sort(result["values"]), np.zeros(0)
    return {"seconds": result["seconds"], **judge(answer, result["residual"], np.array(spectrum))}


@contextmanager
def case_of(name: str, nodes: int) -> Iterator[Case]:
    with tempfile.TemporaryDirectory() as folder:
        yield Case(GRAPHS[name](nodes), Path(folder))


def scaling(options: argparse.Namespace) -> None:
    """One rank runs the code for a process on its own, and its values are the reference."""
    for name in options.graphs:
        with case_of(name, options.nodes) as case:
            for k, device in itertools.product(options.k, options.devices):
                alone, shared = (case.solve(device, ranks, k) for ranks in (1, options.ranks))
                runs = [verdict(result, alone["values"]) for result in (alone, shared)]
                facts = {"graph": name, "k": k, "device": device, "speedup": alone["seconds"] / shared["seconds"]}
                busiest = max(shared["traffic"], key=lambda rank: sum(each["bytes"] for each in rank.values()))
                print(json.dumps(facts | {"runs": runs, "busiest_rank_sends": busiest}), flush=True)


def memory(options: argparse.Namespace) -> None:
    """The peaks of the whole command on an edge list, above those for a graph of one edge."""

    def peaks(ranks: int, file: Path, k: int) -> np.ndarray:
        words = "spectral", file, "-k", k, "--clusters", 2, "--device", options.devices[0], "--mpi"
        printed = launch(ranks, "-c", PEAK, *words, "--out", file.with_suffix(".npz"))
        return np.array([int(line.split()[1]) * 1024 for line in printed.splitlines() if line.startswith("peak ")])

    for name, k in itertools.product(options.graphs, options.k):
        with tempfile.TemporaryDirectory() as folder:
            large, tiny, edges = Path(folder, "large.csv"), Path(folder, "tiny.csv"), GRAPHS[name](options.nodes)
            edges = sp.triu(edges).tocoo()
            pyarrow.csv.write_csv(pa.table({"source": edges.row, "target": edges.col, "weight": edges.data}), large)
            tiny.write_text("1,2\n")
            alone, shared = (peaks(ranks, large, k).max() - peaks(ranks, tiny, k).min() for ranks in (1, options.ranks))
        print(
            json.dumps({"graph": name, "k": k, "bytes": [int(alone), int(shared)], "share": shared / alone}), flush=True
        )


def quickest_of_slepc(case: Case, k: int, spectrum: list[float], options: argparse.Namespace) -> dict[str, Any]:
    """Each method runs at the loosest tolerance that passes, and is stopped once another has been quicker."""
    best: dict[str, Any] = {"name": "none", "seconds": PEER_SECONDS}
    is_flat = separator_size(case.adjacency) < FLAT_SEPARATOR
    for method in reversed(SLEPC_TOLERANCES) if is_flat else SLEPC_TOLERANCES:
        for tol in SLEPC_TOLERANCES[method]:
            limit = START_SECONDS + best["seconds"] * (2 if best["seconds"] < 5 else 1)
            if not (result := case.solve(method, options.ranks, k, tol, python=options.slepc_python, limit=limit)):
                break
            if (result := verdict(result, spectrum))["correct"]:
                best = min(best, {"name": method, "tol": tol, **result}, key=lambda run: run["seconds"])
                break
    return best


def slepc(options: argparse.Namespace) -> None:
    from smgp import HWExecutor

    ratios = []
    for name in options.graphs:
        with case_of(name, options.nodes) as case, HWExecutor("opencl", format="float64") as exact:
            spectrum = exact.eigenpairs(case.adjacency, max(options.k)).values.tolist()
            for k in options.k:
                ours = {device: verdict(case.solve(device, options.ranks, k), spectrum) for device in options.devices}
                assert all(run["correct"] for run in ours.values()), ours
                peer = quickest_of_slepc(case, k, spectrum, options)
                ratio = None  # if none of its methods gives a right answer in time
                if peer["name"] != "none":
                    ratios.append(ratio := peer["seconds"] / min(run["seconds"] for run in ours.values()))
                print(json.dumps({"graph": name, "k": k, "ratio": ratio, **ours, "peer": peer}), flush=True)
    print(json.dumps(spread(ratios)))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (scaling, memory, slepc)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--nodes", type=int, default=100_000)
    parser.add_argument("-k", type=int, nargs="+", default=[8])
    parser.add_argument("--graphs", nargs="+", choices=GRAPHS, default=list(GRAPHS))
    parser.add_argument("--devices", nargs="+", default=["software"], help="such as software and opencl")
    parser.add_argument("--slepc-python", type=Path, help="a Python that has slepc4py, SciPy and mpi4py")
    options = parser.parse_args()
    parts[options.part](options)
