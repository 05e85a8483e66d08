"""Time the standard eigenpair cases on a GPU beside CuPy's eigsh and lobpcg and SciPy's eigsh, checking every answer.

Each contender starts from a SciPy adjacency matrix on the host and ends with NumPy arrays on the host.
"""

import argparse
import itertools
import json
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import cupy
import cupyx
import cupyx.scipy.sparse as cusparse
import numpy as np
import scipy
import scipy.sparse as sp
from cupyx.scipy.sparse.linalg import LinearOperator, eigsh, lobpcg
from graphs import FAMILIES
from solving import TOLERANCE, Answer, guide_example_ms, solve_scipy, solve_smgp, timed

from smgp.executors import HWExecutor

SCIPY_CASE = 100_000, 64
PEERS = ("cupy", "lobpcg", "scipy")


class GaveUpError(Exception):
    """lobpcg ran out of time, or broke down."""


def normalised_on_gpu(adjacency: sp.csr_array, dtype: type) -> Any:
    """D^-1/2 A D^-1/2, whose largest eigenvalues are 1 minus the Laplacian's smallest."""
    data, indices, indptr = map(cupy.asarray, (adjacency.data, adjacency.indices, adjacency.indptr))
    matrix = cusparse.csr_matrix((data.astype(dtype, copy=False), indices, indptr), shape=adjacency.shape)
    degrees = matrix @ cupy.ones(matrix.shape[0], dtype)
    scale = cupy.where(degrees > 0, degrees, 1) ** -0.5
    matrix.data *= scale[matrix.tocoo(copy=False).row] * scale[matrix.indices]
    return matrix


def on_host(values: Any, vectors: Any) -> Answer:
    """The peers get pinned memory for their results too."""
    order = cupy.argsort(-values)
    pinned = cupyx.empty_pinned(vectors.shape, vectors.dtype)
    return 1 - values[order].get(), cupy.ascontiguousarray(vectors[:, order]).get(out=pinned)


def solve_cupy(adjacency: sp.csr_array, k: int) -> Answer:
    return on_host(*eigsh(normalised_on_gpu(adjacency, np.float32), k, which="LA", tol=TOLERANCE))


def solve_lobpcg(adjacency: sp.csr_array, k: int, seconds: float) -> Answer:
    deadline, matrix = time.perf_counter() + seconds, normalised_on_gpu(adjacency, np.float32)

    def multiply(block: Any) -> Any:
        if time.perf_counter() > deadline:
            raise GaveUpError("slower than eigsh")
        return matrix @ block

    operator = LinearOperator(matrix.shape, multiply, matmat=multiply, dtype=np.float32)
    start = cupy.random.default_rng(0).standard_normal((matrix.shape[0], k), np.float32)
    try:
        return on_host(*lobpcg(operator, start, tol=TOLERANCE, maxiter=10**6))
    # After a failed Cholesky factorisation, CuPy goes on with None for a block.
    except (np.linalg.LinAlgError, AttributeError, TypeError, ValueError) as error:
        raise GaveUpError(f"broke down: {error}") from error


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


def run_peers(peers: Sequence[str], adjacency: sp.csr_array, k: int, *reference: Any) -> dict[str, Any]:
    results: dict[str, Any] = {"cupy": check(partial(solve_cupy, adjacency, k), *reference)}
    if "lobpcg" in peers:
        try:
            results["lobpcg"] = check(partial(solve_lobpcg, adjacency, k, results["cupy"]["seconds"]), *reference)
        except GaveUpError as error:
            results["without_lobpcg"] = str(error)
    if "scipy" in peers and (round(adjacency.shape[0], -4), k) == SCIPY_CASE:
        results["scipy"] = check(partial(solve_scipy, adjacency, k), *reference)
    return results


def row(case: dict[str, Any], first: str) -> str:
    cells = [f"{case['family']:12} {case['nodes']:10,} k={case['k']:<3} {case[first]['device_bytes'] / 1e9:4.1f} GB"]
    for name, result in case.items():
        if isinstance(result, dict):
            ratio = "" if name == first else f" ({result['seconds'] / case[first]['seconds']:.1f}x)"
            wrong = f" WRONG: values {result['value_error']:.1e}, residual {result['residual']:.1e}"
            cells.append(f"{name} {result['seconds']:.4f} s{ratio}{'' if result['correct'] else wrong}")
    return " | ".join(cells + [f"lobpcg {case[key]}" for key in case.keys() & {"without_lobpcg"}])


def spread(ratios: list[float]) -> dict[str, float]:
    return {"geometric_mean": statistics.geometric_mean(ratios), "least": min(ratios), "most": max(ratios)}


def measure(
    devices: Sequence[str] = ("cuda", "opencl"),
    sizes: Sequence[int] = (100_000, 1_000_000),
    ks: Sequence[int] = (8, 64),
    peers: Sequence[str] = PEERS,
    families: Sequence[Callable[[int], sp.csr_array]] = FAMILIES,
) -> dict[str, Any]:
    """A ratio is another contender's time over that of the first device."""
    # The first call loads libraries and compiles kernels, which would pass for a long run.
    for k in ks:
        solve_cupy(FAMILIES[0](5000), k)
        with suppress(GaveUpError):
            if "lobpcg" in peers:
                solve_lobpcg(FAMILIES[3](5000), k, 20)

    cases = []
    for nodes, family in itertools.product(sizes, families):
        adjacency = family(nodes)
        matrix = normalised_on_gpu(adjacency, np.float64)
        reference = matrix, float64_spectrum(adjacency, matrix, max(ks))
        for k in ks:
            case = {"family": family.__name__, "nodes": nodes, "k": k}
            case |= {device: run_ours(device, adjacency, k, *reference) for device in devices}
            case |= run_peers(peers, adjacency, k, *reference)
            cases.append(case)
            print(row(case, devices[0]), file=sys.stderr, flush=True)

    def ratio(case: dict[str, Any], *names: str) -> float:
        return min(case[name]["seconds"] for name in names if name in case) / case[devices[0]]["seconds"]

    ratios = {"fastest_gpu_peer": spread([ratio(case, "cupy", "lobpcg") for case in cases])}
    for name in (*devices[1:], *PEERS):
        if each := [ratio(case, name) for case in cases if name in case]:
            ratios[name] = spread(each)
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
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS, help="cupy always runs")
    options = parser.parse_args()
    figures = measure(options.devices, options.nodes, options.k, options.peers)
    print(json.dumps(figures, indent=1))
    sys.exit(not figures["correct"])
