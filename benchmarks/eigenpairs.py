"""Time the standard eigenpair cases on a GPU beside CuPy's and SciPy's eigsh, checking every answer.

Each contender starts from a SciPy adjacency matrix on the host and ends with NumPy arrays on the host.
"""

import argparse
import json
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import cupy
import cupyx
import cupyx.scipy.sparse as cusparse
import numpy as np
import scipy
import scipy.sparse as sp
from cupyx.scipy.sparse.linalg import eigsh as cupy_eigsh
from graphs import FAMILIES
from scipy.sparse.linalg import eigsh as scipy_eigsh

from smgp.core.graph import SpectralMemoryGraph
from smgp.core.spectral import SpectralMethods
from smgp.executors import HWExecutor

Answer = tuple[np.ndarray, np.ndarray]

TOLERANCE = 1e-5
SCIPY_CASE = 100_000, 64
REPEATS = 3
LONG_SECONDS = 3.0  # a run this long is timed once


def solve_smgp(executor: HWExecutor, adjacency: sp.csr_array, k: int, tol: float = TOLERANCE) -> Answer:
    return SpectralMethods(SpectralMemoryGraph.from_scipy(adjacency, executor), k).compute_eigen(tol)


def normalised_on_gpu(adjacency: sp.csr_array, dtype: type) -> Any:
    """D^-1/2 A D^-1/2, whose largest eigenvalues are 1 minus the Laplacian's smallest."""
    data, indices, indptr = map(cupy.asarray, (adjacency.data, adjacency.indices, adjacency.indptr))
    matrix = cusparse.csr_matrix((data.astype(dtype, copy=False), indices, indptr), shape=adjacency.shape)
    degrees = matrix @ cupy.ones(matrix.shape[0], dtype)
    scale = cupy.where(degrees > 0, degrees, 1) ** -0.5
    matrix.data *= scale[matrix.tocoo(copy=False).row] * scale[matrix.indices]
    return matrix


def solve_cupy(adjacency: sp.csr_array, k: int) -> Answer:
    values, vectors = cupy_eigsh(normalised_on_gpu(adjacency, np.float32), k, which="LA", tol=TOLERANCE)
    # The peer gets pinned memory for its result too.
    pinned = cupyx.empty_pinned(vectors.shape, vectors.dtype)
    return 1 - values.get()[::-1], cupy.ascontiguousarray(vectors).get(out=pinned)[:, ::-1]


def solve_scipy(adjacency: sp.csr_array, k: int) -> Answer:
    scale = sp.diags_array(np.maximum(adjacency.sum(axis=1), 1) ** -0.5)
    values, vectors = scipy_eigsh(scale @ adjacency @ scale, k, which="LA", tol=TOLERANCE)
    return 1 - values[::-1], vectors[:, ::-1]


def timed(solve: Callable[[], Answer]) -> tuple[float, Answer]:
    """The median of the warm runs, and the last answer."""
    seconds: list[float] = []
    while True:
        start = time.perf_counter()
        answer = solve()
        seconds.append(time.perf_counter() - start)
        if len(seconds) > REPEATS or min(seconds) > LONG_SECONDS:
            return statistics.median(seconds[1:] or seconds), answer
        del answer


def largest_residual(matrix: Any, answer: Answer) -> float:
    """In float64 through cuSPARSE, which shares no code with our kernels."""
    values, vectors = (cupy.asarray(array).astype(np.float64) for array in answer)
    return float(cupy.linalg.norm(vectors * (1 - values) - matrix @ vectors, axis=0).max())


def float64_spectrum(adjacency: sp.csr_array, matrix: Any, k: int) -> np.ndarray:
    with HWExecutor("cuda", format="float64") as executor:
        answer = solve_smgp(executor, adjacency, k, 1e-8)
    if largest_residual(matrix, answer) > 1e-8:
        raise SystemExit("the float64 solve fails its own check")
    return answer[0]


def measure(solve: Callable[[], Answer], matrix: Any, spectrum: np.ndarray) -> dict[str, Any]:
    seconds, answer = timed(solve)
    errors = answer[0] - spectrum[: len(answer[0])]
    residual = largest_residual(matrix, answer)
    return {
        "seconds": seconds,
        "value_error": float(np.abs(errors).max()),
        # Ritz values lie above the true ones, so one below the reference would show that to be incomplete.
        "below_reference": float(max(0, -errors.min())),
        "residual": residual,
        "correct": bool(np.abs(errors).max() <= TOLERANCE and residual <= TOLERANCE),
    }


def run_case(device: str, adjacency: sp.csr_array, k: int, peers: list[str], *reference: Any) -> dict[str, Any]:
    free_before = cupy.cuda.runtime.memGetInfo()[0]
    with HWExecutor(device) as executor:
        solve_smgp(executor, adjacency, k)
        # The executor's pool keeps all that it ever took, so this is at least its peak.
        case: dict[str, Any] = {"device_bytes": free_before - cupy.cuda.runtime.memGetInfo()[0]}
        case["smgp"] = measure(partial(solve_smgp, executor, adjacency, k), *reference)
    if "cupy" in peers:
        case["cupy"] = measure(partial(solve_cupy, adjacency, k), *reference)
    if "scipy" in peers:
        case["scipy"] = measure(partial(solve_scipy, adjacency, k), *reference)
    return case


def row(case: dict[str, Any]) -> str:
    cells = [f"{case['family']:12} {case['nodes']:9,} k={case['k']:<3} {case['device_bytes'] / 1e9:4.1f} GB"]
    for name in ("smgp", "cupy", "scipy"):
        if result := case.get(name):
            ratio = "" if name == "smgp" else f" ({result['seconds'] / case['smgp']['seconds']:.1f}x)"
            wrong = f" WRONG: values {result['value_error']:.1e}, residual {result['residual']:.1e}"
            cells.append(f"{name} {result['seconds']:.3f} s{ratio}{'' if result['correct'] else wrong}")
    return " | ".join(cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--nodes", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("-k", type=int, nargs="+", default=[8, 64])
    parser.add_argument("--peers", nargs="*", choices=["cupy", "scipy"], default=["cupy", "scipy"])
    parser.add_argument("--json", type=Path, help="write all figures to this file")
    options = parser.parse_args()

    # The first call loads libraries and compiles kernels, which would pass for a long run.
    for k in options.k:
        solve_cupy(FAMILIES[0](5000), k)

    cases = []
    for nodes in options.nodes:
        for family in FAMILIES:
            adjacency = family(nodes)
            matrix = normalised_on_gpu(adjacency, np.float64)
            spectrum = float64_spectrum(adjacency, matrix, max(options.k))
            for k in options.k:
                peers = [peer for peer in options.peers if peer != "scipy" or (nodes, k) == SCIPY_CASE]
                case = run_case(options.device, adjacency, k, peers, matrix, spectrum)
                cases.append({"family": family.__name__, "nodes": nodes, "k": k, **case})
                print(row(cases[-1]), flush=True)

    summary: dict[str, Any] = {
        "gpu": cupy.cuda.runtime.getDeviceProperties(0)["name"].decode(),
        "versions": {module.__name__: module.__version__ for module in (cupy, scipy, np)},
    }
    for peer in options.peers:
        if ratios := [case[peer]["seconds"] / case["smgp"]["seconds"] for case in cases if peer in case]:
            summary[peer] = {"geometric_mean": statistics.geometric_mean(ratios), "least": min(ratios)}
    print(json.dumps(summary))
    if options.json:
        options.json.write_text(json.dumps({**summary, "cases": cases}, indent=1))
    sys.exit(0 if all(case["smgp"]["correct"] for case in cases) else 1)


if __name__ == "__main__":
    main()
