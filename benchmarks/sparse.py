"""Time a sparse matrix times a block of columns beside cuSPARSE, with the data on the device, checking both answers.

The floor is the time to read the matrix and the block once, and to write the result, at the rate of a plain copy.
"""

import argparse
import json
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import cupy
import cupyx.cusparse
import cupyx.scipy.sparse
import numpy as np
import scipy.sparse as sp
import torch
from graphs import FAMILIES
from solving import timed

from smgp.hal import SMGPU_HAL, MemoryMapper, Op

CALLS = 20  # in each timing


def milliseconds(call: Callable[[], Any], wait: Callable[[], Any]) -> float:
    def many() -> None:
        for _ in range(CALLS):
            call()
        wait()

    return timed(many)[0] / CALLS * 1e3


def copy_bytes_per_ms() -> float:
    source, target = cupy.ones((2, 1 << 28), np.float32)
    return 2 * source.nbytes / milliseconds(partial(cupy.copyto, target, source), cupy.cuda.Device().synchronize)


def run_ours(device: str, matrix: sp.csr_array, x: np.ndarray) -> tuple[dict[str, float], np.ndarray]:
    with SMGPU_HAL(device, timeout_ms=60_000, poll_interval_us=0) as hal:
        mapper = MemoryMapper(hal)
        arrays = {"indptr": matrix.indptr, "indices": matrix.indices, "values": matrix.data, "x": x, "out": x}
        addresses = {name: mapper.allocate(name, 1) for name in arrays}

        def send(name: str) -> None:
            mapper.to_device(addresses[name], arrays[name], "index" if name.startswith("ind") else "float32")

        for name in arrays:
            send(name)
        operand = hal.describe(Op.SPARSE_STEP, **{name: mapper.view(address) for name, address in addresses.items()})
        step = partial(hal.execute, Op.SPARSE_STEP.opcode, Op.SPARSE_STEP.sub_opcode, operand=operand)
        each = milliseconds(step, hal.wait_done)
        # Writing the pattern has it checked, planned and ordered again, now that the kernels are compiled.
        send("indptr")
        start = time.perf_counter()
        hal.wait_done(fence=step())
        first = (time.perf_counter() - start) * 1e3
        return {"ms": each, "preparing_ms": first - each}, mapper.from_device(addresses["out"]).copy()


def run_peer(matrix: sp.csr_array, x: np.ndarray) -> tuple[float, np.ndarray]:
    """The quicker of cuSPARSE on column-major blocks, as CuPy calls it, and on row-major ones, as PyTorch does."""
    wait = cupy.cuda.Device().synchronize
    a, b = cupyx.scipy.sparse.csr_matrix(sp.csr_matrix(matrix)), cupy.asfortranarray(cupy.asarray(x))
    out = cupy.zeros_like(b)
    by_columns = milliseconds(partial(cupyx.cusparse.spmm, a, b, out), wait), out.get()
    parts = (torch.from_numpy(array).cuda() for array in (matrix.indptr, matrix.indices, matrix.data))
    a = torch.sparse_csr_tensor(*parts, matrix.shape)
    b = torch.from_numpy(x).cuda()
    out = torch.zeros_like(b)
    by_rows = milliseconds(partial(torch.addmm, out, a, b, beta=0, out=out), wait), out.cpu().numpy()
    return min(by_columns, by_rows, key=lambda run: run[0])


def measure(devices: Sequence[str] = ("cuda", "opencl"), nodes: int = 1_000_000, columns: int = 64) -> dict[str, Any]:
    rate, cases = copy_bytes_per_ms(), []
    for family in FAMILIES:
        matrix, rng = family(nodes), np.random.default_rng(0)
        matrix.data[:] = rng.random(matrix.nnz)
        x = rng.random((matrix.shape[0], columns), np.float32)
        sample = np.r_[np.argmax(np.diff(matrix.indptr)), rng.integers(len(x), size=5000)]
        expected = matrix[sample].astype(np.float64) @ x.astype(np.float64)
        floor = (matrix.indptr.nbytes + 8 * matrix.nnz + 2 * x.nbytes) / rate
        peer, answer = run_peer(matrix, x)
        np.testing.assert_allclose(answer[sample], expected, rtol=1e-4)
        case: dict[str, Any] = {"family": family.__name__, "floor_ms": floor, "cusparse_ms": peer}
        for device in devices:
            figures, answer = run_ours(device, matrix, x)
            np.testing.assert_allclose(answer[sample], expected, rtol=1e-5)
            case[device] = figures | {"ratio": peer / figures["ms"], "share_of_ceiling": floor / figures["ms"]}
        print(json.dumps(case), file=sys.stderr, flush=True)
        cases.append(case)
    ratios = {device: [case[device]["ratio"] for case in cases] for device in devices}
    return {
        "copy_gb_per_s": rate / 1e6,
        "nodes": nodes,
        "columns": columns,
        "times_cusparse": {device: statistics.geometric_mean(each) for device, each in ratios.items()},
        "least_times_cusparse": {device: min(each) for device, each in ratios.items()},
        "cases": cases,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--devices", nargs="+", default=["cuda", "opencl"])
    parser.add_argument("--nodes", type=int, default=1_000_000)
    parser.add_argument("--columns", type=int, default=64)
    options = parser.parse_args()
    print(json.dumps(measure(options.devices, options.nodes, options.columns), indent=1))
