"""Time eigenpairs on this machine's CPU beside SciPy's eigsh, and the small things that users wait for.

Each contender goes from a float32 SciPy adjacency matrix to NumPy eigenpairs at tolerance 1e-5, with all cores.
"""

import argparse
import json
import statistics
import subprocess
import sys
import sysconfig
from collections.abc import Callable
from functools import partial
from pathlib import Path
from timeit import timeit
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse as sp
from graphs import FAMILIES
from solving import REPEATS, TOLERANCE, Answer, guide_example_ms, solve_scipy, solve_smgp, timed

from smgp.executors import HWExecutor, SoftwareExecutor
from smgp.hal.registry import survey


def recheck(adjacency: sp.csr_array, values: np.ndarray, vectors: np.ndarray) -> tuple[np.ndarray, float]:
    """In float64: the Ritz values of the vectors' span, and the largest residual."""
    scale = sp.diags_array(np.maximum(adjacency.sum(axis=1, dtype=np.float64), 1) ** -0.5)
    vectors = vectors.astype(np.float64)
    products = vectors - scale @ adjacency @ scale @ vectors
    ritz = scipy.linalg.eigvalsh(vectors.T @ products, vectors.T @ vectors)
    return ritz, float(np.linalg.norm(products - vectors * values, axis=0).max())


def timed_in_turns(solves: dict[str, Callable[[], Answer]]) -> dict[str, tuple[float, Answer]]:
    """The median of the warm runs. A shared machine's speed drifts, and taking turns spreads that over all."""
    answers = {name: solve() for name, solve in solves.items()}
    rounds = [{name: timeit(solve, number=1) for name, solve in solves.items()} for _ in range(REPEATS)]
    return {name: (statistics.median(seconds[name] for seconds in rounds), answers[name]) for name in solves}


def run_case(adjacency: sp.csr_array, k: int, solvers: dict[str, Any]) -> dict[str, Any]:
    """Ritz values lie above the true ones, so the lowest that anyone's vectors give are the reference."""
    runs = timed_in_turns({name: partial(solve, adjacency, k) for name, solve in solvers.items()})
    checks = {name: recheck(adjacency, *answer) for name, (_, answer) in runs.items()}
    lowest = np.min([ritz for ritz, _ in checks.values()], axis=0)
    case = {}
    for name, (seconds, (values, _)) in runs.items():
        error, residual = float(np.abs(values - lowest).max()), checks[name][1]
        correct = max(error, residual) <= TOLERANCE
        case[name] = {"seconds": seconds, "value_error": error, "residual": residual, "correct": correct}
    return case


def start_up_seconds() -> dict[str, float]:
    commands = {
        "import smgp": [sys.executable, "-c", "import smgp"],
        "smgp --help": [Path(sysconfig.get_path("scripts"), "smgp"), "--help"],
    }
    run = partial(subprocess.run, check=True, capture_output=True)
    return {name: timed(partial(run, command))[0] for name, command in commands.items()}


def measure(nodes: int = 100_000, ks: tuple[int, ...] = (8, 64)) -> dict[str, Any]:
    cases, cpus = [], [info.name for info in survey()[0] if info.kind == "cpu"]
    if not cpus:
        raise SystemExit("there is no OpenCL device for the CPU; install PoCL")
    with HWExecutor(cpus[0]) as opencl, SoftwareExecutor() as software:
        ours = {"opencl": partial(solve_smgp, opencl), "software": partial(solve_smgp, software)}
        for family in FAMILIES:
            adjacency = family(nodes)
            for k in ks:
                case = run_case(adjacency, k, ours | {"scipy": solve_scipy})
                cases.append({"family": family.__name__, "nodes": nodes, "k": k, **case})
                cells = (
                    f"{name} {run['seconds']:.2f} s{' WRONG' * (not run['correct'])}" for name, run in case.items()
                )
                print(f"{family.__name__:12} k={k:<3}", " | ".join(cells), file=sys.stderr, flush=True)
        device, example = opencl.hal.back_end.info.description, guide_example_ms(software)

    def mean_ratio(name: str, *wanted: int) -> float:
        chosen = [case for case in cases if case["k"] in wanted]
        return statistics.geometric_mean(case["scipy"]["seconds"] / case[name]["seconds"] for case in chosen)

    return {
        "opencl_device": device,
        "times_scipy": {
            name: {f"k={k}": mean_ratio(name, k) for k in ks} | {"all": mean_ratio(name, *ks)} for name in ours
        },
        "guide_example_ms": example,
        "start_up_seconds": start_up_seconds(),
        "correct": all(case[name]["correct"] for case in cases for name in ours),
        "cases": cases,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=100_000)
    parser.add_argument("-k", type=int, nargs="+", default=[8, 64])
    options = parser.parse_args()
    figures = measure(options.nodes, tuple(options.k))
    print(json.dumps(figures, indent=1))
    sys.exit(not figures["correct"])
