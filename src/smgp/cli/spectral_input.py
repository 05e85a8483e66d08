"""The graph that `smgp spectral` solves: one from a file, or the nearest neighbours of a table's points."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from smgp.cli.output import Activity
from smgp.cli.reading_summary import points_facts, points_lines, reading_facts, reading_lines
from smgp.core.graph import SpectralMemoryGraph
from smgp.core.hyperdim import HyperdimensionalMemory
from smgp.executors import Executor
from smgp.executors.operators import graphs
from smgp.executors.ranks.team import Team
from smgp.files.graphs.edges import require_room
from smgp.files.graphs.load import read_graph, read_share
from smgp.files.graphs.reading import Options
from smgp.files.points.load import read_points

_NEIGHBORS = 10


class Input(NamedTuple):
    ids: Sequence[Hashable]
    adjacency: sp.csr_array
    facts: dict[str, Any]  # how the file was read, for `--json`
    lines: list[str]  # the same, for the summary

    def largest_component(self, team: Team) -> Input:
        if (facts := graphs.prepare(self.adjacency.astype(bool), True, team)[1]).roots is None:
            return self
        rows = np.flatnonzero(facts.ranking.places == 0)
        ids = [self.ids[row] for row in rows.tolist()]
        return self._replace(ids=ids, adjacency=graphs.subgraph(self.adjacency, rows, team))


def graph_in_file(path: Path, options: Options) -> Input:
    if options.team.size > 1:
        ids, adjacency, reading = read_share(path, options)
    else:
        tables, reading = read_graph(path, options, HyperdimensionalMemory())
        graph = SpectralMemoryGraph.from_tables(tables)
        ids, adjacency = graph.nodes(), graph.shared_adjacency()
    reading.emit_warnings(path)
    return Input(ids, adjacency, reading_facts(reading), reading_lines(reading))


def graph_of_points(
    path: Path, options: Options, neighbors: int | None, executor: Executor, activity: Activity
) -> Input:
    table, reading = read_points(path, options)
    reading.emit_warnings(path)
    count = len(table.points)
    neighbors = neighbors or min(_NEIGHBORS, count - 1)
    if neighbors >= count:
        raise ValueError(f"--neighbors must be below the number of points, {count:,}, not {neighbors:,}")
    require_room(count, count * neighbors, options)
    from smgp.neighbors import kneighbors_graph  # scikit-learn is slow to import

    activity.message = f"Finding the neighbours of {count:,} points"
    adjacency = sp.csr_array(kneighbors_graph(table.points, neighbors, include_self=False, executor=executor))
    return Input(table.ids, adjacency, points_facts(table, reading, neighbors), points_lines(table, reading, neighbors))
