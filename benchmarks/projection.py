"""Project the card's time for eigenpair cases that are too large to simulate.

In Q8.24 every device takes the card's path, instruction for instruction, so a fast one shows what the card would be
asked to do. The cycles for each kind of work are fitted to small solves on `sim`, and tried on larger ones.
"""

import argparse
import json
import sys
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp
from graphs import FAMILIES
from scipy.optimize import nnls
from solving import TOLERANCE

from smgp.executors import HWExecutor
from smgp.hal import Op
from smgp.hal.isa import Batch

KINDS = ("instruction", "entry", "sparse_row", "matmul_term", "matmul_row", "root", "other")
FITTED = ((300, 8), (600, 16), (300, 40))  # nodes, k
TRIED = ((3000, 8), (1000, 64))


def work_in(batch: Batch, lanes: int) -> np.ndarray:
    """How much of each kind. Most is done once for each strip of columns."""
    work = Counter(instruction=len(batch.instructions))
    for instruction in batch.instructions:
        views: Any = batch.descriptors[instruction.operand].operands
        first, out = views[0], views[-1]
        strips = -(-out.cols // lanes)
        match instruction.op:
            case Op.SPARSE_STEP:
                # Where rows are not whole lines, every second one straddles a line more.
                lines = strips + bool(out.stride % lanes) / 2
                work.update(entry=lines * views[1].cols, sparse_row=lines * out.rows)
            case Op.MATMUL:
                work.update(matmul_term=strips * first.rows * first.cols, matmul_row=strips * first.rows)
            case Op.DEGREE_SCALE:
                work.update(root=out.cols)
            case Op.COLUMN_NORMS:
                work.update(root=out.cols, other=strips * first.rows)
            case Op.LAPLACIAN:
                work.update(entry=3 * out.cols)
            case Op.RANDOM:
                work.update(other=out.rows * out.cols)
            case _:
                work.update(other=strips * max(first.rows, out.rows))
    return np.array([work[kind] for kind in KINDS])


def solve(device: str, adjacency: sp.csr_array, k: int, lanes: int) -> tuple[np.ndarray, int, np.ndarray]:
    """The work, the cycles that the device counted, and the vectors."""
    with HWExecutor(device, format="q8.24") as executor:
        work, submit = [], executor.hal.submit
        executor.hal.submit = lambda batch: work.append(work_in(batch, lanes)) or submit(batch)
        pairs = executor.eigenpairs(adjacency, k, tol=TOLERANCE)
        return np.sum(work, axis=0), executor.hal.read_perf_counters().cycles, pairs.vectors


def simulate(device: str, sizes: Sequence[tuple[int, int]], lanes: int) -> np.ndarray:
    """The work for each simulated cycle, a row for each solve."""
    rows = []
    for adjacency, k in ((family(nodes), k) for nodes, k in sizes for family in FAMILIES):
        work, cycles, vectors = solve("sim", adjacency, k, lanes)
        same_work, _, same_vectors = solve(device, adjacency, k, lanes)
        np.testing.assert_array_equal(same_work, work)
        np.testing.assert_array_equal(same_vectors, vectors)
        rows.append(work / cycles)
    return np.array(rows)


def measure(device: str = "opencl", nodes: int = 100_000, ks: Sequence[int] = (8, 64)) -> dict[str, Any]:
    with HWExecutor("sim") as card:
        lanes, megahertz = card.hal.back_end.info.lanes, card.hal.clock_freq_mhz
    fitted = simulate(device, FITTED, lanes)
    prices = nnls(fitted, np.ones(len(fitted)))[0]
    errors = simulate(device, TRIED, lanes) @ prices - 1
    cases = []
    for family in FAMILIES:
        adjacency = family(nodes)
        for k in ks:
            seconds = solve(device, adjacency, k, lanes)[0] @ prices / megahertz / 1e6
            cases.append({"family": family.__name__, "nodes": nodes, "k": k, "projected_seconds": seconds})
            print(json.dumps(cases[-1]), file=sys.stderr, flush=True)
    return {
        "lanes": lanes,
        "megahertz": megahertz,
        "cycles_for_each": dict(zip(KINDS, prices.tolist(), strict=True)),
        "largest_error": float(np.abs(errors).max()),
        "cases": cases,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="opencl", help="the one that stands in for the card")
    parser.add_argument("--nodes", type=int, default=100_000)
    parser.add_argument("-k", type=int, nargs="+", default=[8, 64])
    options = parser.parse_args()
    print(json.dumps(measure(options.device, options.nodes, options.k), indent=1))
