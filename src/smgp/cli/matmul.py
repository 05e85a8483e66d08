"""`smgp matmul`."""

from __future__ import annotations

import time
from pathlib import Path

import numpy as np

from smgp.cli.output import Activity, Report, check_destination
from smgp.executors import HWExecutor
from smgp.executors.scaling import real_array
from smgp.files.results import replacing
from smgp.hal.formats import Array


def run(a_path: Path, b_path: Path, out: Path, device: str | None, format: str | None) -> Report:
    check_destination("--out", out, (".npy",), a_path, b_path)
    a, b = _read_matrix(a_path), _read_matrix(b_path)
    with HWExecutor(device, format=format) as executor, Activity(f"Multiplying on {executor.device}"):
        start = time.perf_counter()
        product = executor.matmul(a, b)
        seconds = time.perf_counter() - start
        cycles = executor.hal.read_perf_counters().cycles if executor.hal else 0
    with replacing(out) as stream:
        np.save(stream, product)
    facts = {"device": executor.device, "format": executor.format.value, "seconds": seconds}
    taken = f"{seconds:.2f} s" + f" and {cycles:,} cycles" * bool(cycles)
    return Report(
        facts | ({"cycles": cycles} if cycles else {}),
        [f"Wrote {out}, of shape {product.shape}: {taken} on {executor.device} in {executor.format}"],
    )


def _read_matrix(path: Path) -> Array:
    try:
        # Mapping checks the file against the size that its header declares, before any memory is taken.
        stored = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError) as error:
        raise ValueError(f"{path}: it is cut off, or is not a .npy file of numbers ({error})") from None
    return real_array(stored, str(path))
