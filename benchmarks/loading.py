"""Time loading edge lists of ten million edges, each in a process of its own, as far as the adjacency matrix."""

import resource
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.csv import WriteOptions, write_csv

from smgp.core.graph import SpectralMemoryGraph

NODES, EDGES = 1_000_000, 10_000_000


def write_files(folder: Path) -> None:
    rng = np.random.default_rng(0)
    ends = dict(zip(("source", "target"), rng.integers(0, NODES, (2, EDGES)), strict=True))
    names = {end: pc.binary_join_element_wise("user", pa.array(ids).cast("string"), "_") for end, ids in ends.items()}
    sparse_ids = {end: ids * 900_001 for end, ids in ends.items()}
    write_csv(pa.table(ends), folder / "integers.txt", WriteOptions(include_header=False, delimiter=" "))
    write_csv(pa.table({**sparse_ids, "weight": rng.random(EDGES)}), folder / "sparse_ids_and_weights.csv")
    write_csv(pa.table(names), folder / "quoted_names.csv")


def load(path: Path) -> str:
    start = time.perf_counter()
    graph = SpectralMemoryGraph.from_file(path)
    graph.adjacency_matrix()
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    if (graph.num_nodes, graph.num_edges) != (NODES, EDGES):
        raise SystemExit(f"{path.name} was misread as {graph}")
    return f"{path.name:28} {path.stat().st_size / 1e6:4.0f} MB  {seconds:5.1f} s  {peak / 1e9:.2f} GB"


def in_new_process(function: Callable[[Path], object], path: Path) -> object:
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(function, path).result()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        in_new_process(write_files, Path(folder))
        for file in sorted(Path(folder).iterdir()):
            print(in_new_process(load, file))
