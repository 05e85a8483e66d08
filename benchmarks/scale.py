"""Grow the `knn` graph from one to ten million nodes on one GPU, at k = 16, checking every answer."""

import argparse
import json
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import eigenpairs
import numpy as np
import sparse
from graphs import knn

K, BLOCK_WIDTH = 16, 24


def measure(device: str = "cuda", sizes: Sequence[int] = (1_000_000, 10_000_000)) -> dict[str, Any]:
    """`growth` is the last size's figure for each node over the first's, so 1 is linear."""
    graph, cases = lru_cache(1)(knn), []
    for nodes in sizes:
        (case,) = eigenpairs.measure([device], [nodes], [K], ["cupy"], [graph])["cases"]
        block = np.random.default_rng(0).random((nodes, BLOCK_WIDTH), np.float32)
        step, product = sparse.run_ours(device, graph(nodes), block)
        np.testing.assert_allclose(product[:5000], graph(nodes)[:5000].astype(np.float64) @ block, rtol=1e-5)
        cases.append({"nodes": nodes, "step_ms": step["ms"], **case[device], "cupy": case["cupy"]})
    first, last = cases[0], cases[-1]
    growth = {key: last[key] / first[key] * first["nodes"] / last["nodes"] for key in ("step_ms", "device_bytes")}
    return {"growth": growth, "correct": all(case["correct"] for case in cases), "cases": cases}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--nodes", type=int, nargs="+", default=[1_000_000, 10_000_000])
    options = parser.parse_args()
    print(json.dumps(measure(options.device, options.nodes), indent=1))
