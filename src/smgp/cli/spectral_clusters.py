"""The clusters of `smgp spectral --clusters`."""

from __future__ import annotations

import scipy.sparse as sp

from smgp.executors import Eigenpairs
from smgp.executors.clustering.graph import GraphSolver
from smgp.executors.clustering.labels import Assignment
from smgp.executors.operators import graphs
from smgp.hal.formats import Array


class Clustering:
    """It shares the command's solve if the graph is connected and loops do not change its Laplacian."""

    def __init__(self, solver: GraphSolver, adjacency: sp.csr_array, clusters: int) -> None:
        self._solver, self._adjacency, self._assignment = solver, adjacency, Assignment(clusters)
        _, facts, _ = graphs.prepare(adjacency, solver.normalized, solver.executor.team)
        self._degrees = facts.degrees
        is_shared = clusters > 1 and facts.components == 1 and not (solver.normalized and facts.loops)
        self.shared_vectors = clusters if is_shared else 0

    def labels(self, pairs: Eigenpairs) -> Array:
        """`pairs` are the whole graph's, and at least `shared_vectors`."""
        if not self.shared_vectors:
            return self._solver.clusters(self._adjacency, self._assignment)
        return self._solver.clusters_of(pairs.vectors[:, : self.shared_vectors], self._degrees, self._assignment)
