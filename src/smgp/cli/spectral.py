"""`smgp spectral`."""

from __future__ import annotations

import time
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from smgp.cli.executor import open_executor
from smgp.cli.output import Activity, Report, check_destination, table
from smgp.cli.spectral_clusters import Clustering
from smgp.cli.spectral_input import Input, graph_in_file, graph_of_points
from smgp.executors import Eigenpairs, Executor
from smgp.executors.clustering.components import cluster_sizes
from smgp.executors.clustering.graph import GraphSolver
from smgp.executors.solvers.results import Progress
from smgp.executors.solvers.tolerances import Tolerances
from smgp.files.graphs.reading import Options
from smgp.files.spectrum import SPECTRUM_SUFFIXES, write_spectrum


class Request(NamedTuple):
    file: Path
    k: int
    device: str | None
    format: str | None
    tol: float | None
    rtol: float | None
    normalized: bool
    largest_component: bool
    clusters: int | None
    out: Path | None
    plot: Path | None
    input: Options
    neighbors: int | None


def progress_line(progress: Progress) -> str:
    line = f"{progress.converged} of {progress.wanted} eigenpairs after {progress.steps} steps"
    return f"{line}, residual {progress.residual:.1e}" if np.isfinite(progress.residual) else line


def run(request: Request) -> Report:
    team = request.input.team
    if not team.rank:  # which writes the files
        check_destination("--out", request.out, SPECTRUM_SUFFIXES, request.file)
        check_destination("--plot", request.plot, (".png", ".svg", ".pdf"), request.file)
    if request.k < 1:
        raise ValueError(f"-k must be at least 1, not {request.k}")
    if request.neighbors is not None and (request.neighbors < 1 or not request.input.points):
        raise ValueError("--neighbors must be at least 1, and applies only with --points")
    tolerances = Tolerances.checked(request.tol, request.rtol)

    executor = open_executor(request.device, request.format, team)
    with executor, Activity(f"Reading {request.file}") as activity:
        ids, adjacency, reading_facts, reading_lines = _load(request, executor, activity)
        nodes = adjacency.shape[1]
        if request.clusters is not None and not 1 <= request.clusters <= nodes:
            raise ValueError(f"--clusters must be from 1 to the graph's {nodes} nodes, not {request.clusters}")

        def show(progress: Progress) -> None:
            activity.message = f"Solving on {executor.device}: {progress_line(progress)}"

        def solve(matrix: sp.csr_array, k: int) -> Eigenpairs:
            return executor.eigenpairs(
                matrix, k, normalized=request.normalized, tol=request.tol, rtol=request.rtol, progress=show
            )

        activity.message = f"Preparing {nodes:,} nodes for {executor.device}"
        solver = GraphSolver(executor, tolerances, request.normalized, show)
        clustering = Clustering(solver, adjacency, request.clusters) if request.clusters else None
        start = time.perf_counter()
        pairs = solve(adjacency, max(request.k, clustering.shared_vectors if clustering else 0))
        seconds = time.perf_counter() - start
        cycles = team.max(executor.hal.read_perf_counters().cycles if executor.hal else 0)

        activity.message = "Clustering"
        labels = clustering.labels(pairs) if clustering else None
        activity.message = "Writing"
        k = request.k
        pairs = replace(pairs, values=pairs.values[:k], vectors=pairs.vectors[:, :k], residuals=pairs.residuals[:k])
        if request.out:
            write_spectrum(request.out, ids, pairs, labels, team)
        if request.plot:
            activity.message = "Embedding"
            from smgp.cli.embedding import embed_largest_component, on_first_rank  # Matplotlib is slow to import
            from smgp.files.spectrum_plot import write_plot

            embedding = embed_largest_component(adjacency, pairs, request.normalized, solve, team)
            activity.message = "Drawing"
            if (drawn := on_first_rank(embedding, labels, team)) is not None:
                write_plot(request.plot, request.file.name, pairs.values, nodes, *drawn)

    facts: dict[str, Any] = {
        "nodes": nodes,
        "edges": pairs.edges,
        "components": pairs.components,
        "eigenvalues": pairs.values.tolist(),
        "max_residual": float(pairs.residuals.max()),
        "device": executor.device,
        "format": executor.format.value,
        "method": pairs.method,
        "seconds": seconds,
        "input": reading_facts,
        "warnings": [],
        **({"cycles": cycles} if cycles else {}),
    }
    if labels is not None:
        facts["cluster_sizes"] = cluster_sizes(labels, team).tolist()
    return Report(facts, _summary(request, facts, reading_lines))


def _load(request: Request, executor: Executor, activity: Activity) -> Input:
    # Whatever the device, the host holds the vectors in float64, and a copy while they are sorted.
    vectors = 0 if request.largest_component else 2 * max(request.k, request.clusters or 0)
    options = replace(request.input, vectors=vectors)
    if options.points:
        if options.team.size > 1:
            raise ValueError("--points does not work with --mpi; save the neighbours' graph, and pass that")
        graph = graph_of_points(request.file, options, request.neighbors, executor, activity)
    else:
        graph = graph_in_file(request.file, options)
    return graph.largest_component(options.team) if request.largest_component else graph


def _summary(request: Request, facts: dict[str, Any], reading_lines: list[str]) -> list[str]:
    values, components = facts["eigenvalues"], facts["components"]
    cycles = f" and {facts['cycles']:,} cycles" if "cycles" in facts else ""
    style = ".6e" if any(0 < value < 1e-3 for value in values) else ".8f"
    lines = [
        f"{request.file}: {facts['nodes']:,} nodes, {facts['edges']:,} edges, "
        f"{components:,} {'component' if components == 1 else 'components'}",
        *reading_lines,
        f"Solved on {facts['device']} in {facts['format']} in {facts['seconds']:.2f} s{cycles}; "
        f"method {facts['method']}, largest residual {facts['max_residual']:.1e}",
        *table([("", "eigenvalue"), *((str(index), f"{value:{style}}") for index, value in enumerate(values))]),
    ]
    if components >= max(len(values), 2):
        remedy = "more --neighbors, or --largest-component" if request.input.points else "--largest-component"
        lines.append(f"Each component has an eigenvalue 0. To see past them, try {remedy}.")
    if "cluster_sizes" in facts:
        lines.append(f"Cluster sizes: {', '.join(map(str, facts['cluster_sizes']))}")
    return lines + [f"Wrote {path}" for path in (request.out, request.plot) if path]
