"""Measure every speed target, write the figures as JSON, and say which targets are met.

All parts but `cpu` and `projection` need an NVIDIA GPU, with CuPy, RAFT and PyTorch. Parts that are not run keep their
figures in the file, so one file can gather those of two machines.
"""

import argparse
import importlib
import json
import multiprocessing
import operator
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

from plot import draw

from smgp.hal.atomic import replacing

VERSION = 2
PARTS = {"eigenpairs": {}, "sparse": {}, "matmul": {"rows": ()}, "scale": {}, "cpu": {}, "projection": {}}
LINEAR = 1.25  # the growth for each node, over a tenfold graph, that still counts as linear


class Target(NamedTuple):
    name: str
    path: tuple[str, ...]  # to its figure
    least: float = 0.0
    most: float = float("inf")


TARGETS = (
    Target("eigenpairs, times the fastest peer", ("eigenpairs", "ratios", "fastest_peer", "geometric_mean"), least=15),
    Target("eigenpairs, worst case", ("eigenpairs", "ratios", "fastest_peer", "least"), least=1.2),
    Target("sparse product, times cuSPARSE", ("sparse", "times_cusparse", "cuda"), least=2),
    Target("the same, worst case", ("sparse", "least_times_cusparse", "cuda"), least=1),
    Target("float32 matmul, times CuPy", ("matmul", "problems", "float32 4096", "cuda_ratio"), least=0.95),
    Target("the same on OpenCL", ("matmul", "problems", "float32 4096", "opencl_ratio"), least=0.5),
    Target("Q8.24 matmul, times CuPy's int64", ("matmul", "problems", "q8.24 4096", "cuda_ratio"), least=5),
    Target("eigenpairs, OpenCL's time over CUDA's", ("eigenpairs", "ratios", "opencl", "geometric_mean"), most=1.5),
    Target("ten million nodes, s", ("scale", "largest_seconds"), most=1),
    Target("ten times the nodes, time for each", ("scale", "growth", "seconds"), most=LINEAR),
    Target("the same, memory for each", ("scale", "growth", "device_bytes"), most=LINEAR),
    Target("on the CPU, times the fastest peer", ("cpu", "times_fastest_peer", "geometric_mean"), least=2),
    Target("on the CPU, worst case", ("cpu", "times_fastest_peer", "least"), least=0.7),
    Target("small graphs, time over LAPACK's", ("cpu", "over_lapack", "most"), most=1.5),
    Target("u280, projected, times Lanczos", ("projection", "times_lanczos", "250", "geometric_mean"), least=10),
    Target("100 nodes on the GPU, ms", ("eigenpairs", "guide_example_ms"), most=20),
    Target("the same in software", ("cpu", "guide_example_ms"), most=20),
    Target("import smgp, s", ("cpu", "start_up_seconds", "import smgp"), most=0.5),
    Target("smgp --help, s", ("cpu", "start_up_seconds", "smgp --help"), most=0.5),
)


def measure(part: str) -> dict[str, Any]:
    return importlib.import_module(part).measure(**PARTS[part])


def verdicts(figures: dict[str, Any]) -> dict[str, Any]:
    """No target is met by a part that gave a wrong answer."""
    results = {}
    for name, path, least, most in TARGETS:
        if part := figures.get(path[0]):
            figure = reduce(operator.getitem, path, figures)
            results[name] = {"figure": figure, "met": part.get("correct", True) and least <= figure <= most}
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="*", choices=list(PARTS), default=list(PARTS))
    parser.add_argument("--out", type=Path, default=Path("targets.json"))
    parser.add_argument("--plot", type=Path, help="a .svg or .png file for the eigenpair ratios")
    options = parser.parse_args()
    figures = json.loads(options.out.read_bytes()) if options.out.exists() else {"version": VERSION}
    if figures.get("version") != VERSION:
        parser.error(f"{options.out} holds something other than version {VERSION} of these figures")
    for part in options.parts:
        # In a process of its own, no part inherits another's memory pools and threads.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            try:
                figures[part] = process.submit(measure, part).result()
            except ImportError as error:
                sys.exit(f"{part} cannot run here ({error}); choose the others with --parts")
        figures["targets"] = verdicts(figures)
        with replacing(options.out) as file:
            file.write(json.dumps(figures, indent=1).encode() + b"\n")
    for name, verdict in verdicts(figures).items():
        print(f"{name:42} {verdict['figure']:7.2f}  {'met' if verdict['met'] else 'MISSED'}")
    if options.plot:
        draw(figures, options.plot)


if __name__ == "__main__":
    main()
