"""Time the standard eigenpair cases on a GPU beside CuPy's and SciPy's eigsh, checking every answer.

Each contender starts from a SciPy adjacency matrix on the host and ends with NumPy arrays on the host.
"""

import argparse
import itertools
import json
import statistics
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import cupy
import cupyx
import cupyx.scipy.sparse as cusparse
import numpy as np
import scipy
import scipy.sparse as sp
from cupyx.scipy.sparse.linalg import eigsh as cupy_eigsh
from graphs import FAMILIES
from solving import TOLERANCE, Answer, guide_example_ms, solve_scipy, solve_smgp, timed

from smgp.executors import HWExecutor

SCIPY_CASE = 100_000, 64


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


def check(solve: Callable[[], Answer], matrix: Any, spectrum: np.ndarray) -> dict[str, Any]:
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


def run_ours(device: str, adjacency: sp.csr_array, k: int, *reference: Any) -> dict[str, Any]:
    free_before = cupy.cuda.runtime.memGetInfo()[0]
    with HWExecutor(device) as executor:
        solve_smgp(executor, adjacency, k)
        # The executor's pool keeps all that it ever took, so this is at least its peak.
        spent = {"device_bytes": free_before - cupy.cuda.runtime.memGetInfo()[0]}
        spent["steps"] = executor.stats.device["sparse_step"]
        return spent | check(partial(solve_smgp, executor, adjacency, k), *reference)


def row(case: dict[str, Any], first: str) -> str:
    cells = [f"{case['family']:12} {case['nodes']:10,} k={case['k']:<3} {case[first]['device_bytes'] / 1e9:4.1f} GB"]
    for name, result in case.items():
        if isinstance(result, dict):
            ratio = "" if name == first else f" ({result['seconds'] / case[first]['seconds']:.1f}x)"
            wrong = f" WRONG: values {result['value_error']:.1e}, residual {result['residual']:.1e}"
            cells.append(f"{name} {result['seconds']:.4f} s{ratio}{'' if result['correct'] else wrong}")
    return " | ".join(cells)


def measure(
    devices: Sequence[str] = ("cuda", "opencl"),
    sizes: Sequence[int] = (100_000, 1_000_000),
    ks: Sequence[int] = (8, 64),
    peers: Sequence[str] = ("cupy", "scipy"),
    families: Sequence[Callable[[int], sp.csr_array]] = FAMILIES,
) -> dict[str, Any]:
    """A ratio is another contender's time over that of the first device."""
    # The first call loads libraries and compiles kernels, which would pass for a long run.
    for k in ks:
        solve_cupy(FAMILIES[0](5000), k)

    cases, solvers = [], {"cupy": solve_cupy, "scipy": solve_scipy}
    for nodes, family in itertools.product(sizes, families):
        adjacency = family(nodes)
        matrix = normalised_on_gpu(adjacency, np.float64)
        reference = matrix, float64_spectrum(adjacency, matrix, max(ks))
        for k in ks:
            case = {"family": family.__name__, "nodes": nodes, "k": k}
            case |= {device: run_ours(device, adjacency, k, *reference) for device in devices}
            for peer in (peer for peer in peers if peer != "scipy" or (nodes, k) == SCIPY_CASE):
                case[peer] = check(partial(solvers[peer], adjacency, k), *reference)
            cases.append(case)
            print(row(case, devices[0]), file=sys.stderr, flush=True)

    ratios = {}
    for name in (*devices[1:], *peers):
        if each := [case[name]["seconds"] / case[devices[0]]["seconds"] for case in cases if name in case]:
            ratios[name] = {"geometric_mean": statistics.geometric_mean(each), "least": min(each), "most": max(each)}
    with HWExecutor(devices[0]) as executor:
        example = guide_example_ms(executor)
    return {
        "gpu": cupy.cuda.runtime.getDeviceProperties(0)["name"].decode(),
        "versions": {module.__name__: module.__version__ for module in (cupy, scipy, np)},
        "ratios": ratios,
        "guide_example_ms": example,
        "correct": all(case[device]["correct"] for case in cases for device in devices),
        "cases": cases,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--devices", nargs="+", default=["cuda"])
    parser.add_argument("--nodes", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("-k", type=int, nargs="+", default=[8, 64])
    parser.add_argument("--peers", nargs="*", choices=["cupy", "scipy"], default=["cupy", "scipy"])
    options = parser.parse_args()
    figures = measure(options.devices, options.nodes, options.k, options.peers)
    print(json.dumps(figures, indent=1))
    sys.exit(not figures["correct"])
