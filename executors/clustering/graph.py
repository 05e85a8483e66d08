"""From a graph to its clusters, without the vectors leaving the device."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from smgp.executors.arrays.placement import Placement, placement_for
from smgp.executors.base import Executor
from smgp.executors.clustering.components import in_order_of_appearance, label_by_components
from smgp.executors.clustering.labels import Assignment, labels_of
from smgp.executors.interchange import Native, csr, namespace, to_host
from smgp.executors.linalg.matrices import entry_rows
from smgp.executors.operators.device_laplacian import laplacian_on, native_adjacency
from smgp.executors.operators.graphs import subgraph
from smgp.executors.operators.laplacian import Laplacian
from smgp.executors.ranks.rows import Rows
from smgp.executors.solvers.graph_pairs import graph_pairs
from smgp.executors.solvers.results import Eigenpairs, Progress
from smgp.executors.solvers.tolerances import Tolerances
from smgp.hal.formats import Array


@dataclass(frozen=True)
class GraphSolver:
    """How a graph's Laplacian is solved."""

    executor: Executor
    tolerances: Tolerances
    normalized: bool = True
    progress: Callable[[Progress], None] | None = None

    def clusters(self, adjacency: Native, assignment: Assignment, dimensions: int | None = None) -> Array:
        """A label for each node, from this many vectors; by default one for each cluster. Loops do not count."""
        team = self.executor.team

        def divide(laplacian: Laplacian) -> Array:
            k = min(dimensions or assignment.clusters, laplacian.rows)
            vectors = graph_pairs(laplacian, k, self.tolerances, self.progress).vectors
            degrees = laplacian.graph.degrees if self.normalized else None
            return labels_of(laplacian.arrays, vectors, degrees, assignment)

        def divide_part(nodes: Array) -> Array:
            with self._laplacian(subgraph(to_host(adjacency), nodes, team)) as part:
                return divide(part)

        with team.together():
            team.agree(n_clusters=assignment.clusters, rtol=self.tolerances.relative, normalized=self.normalized)
            adjacency = native_adjacency(adjacency, team)
            with self._laplacian(adjacency) as whole:
                if not (self.normalized and whole.graph.loops):
                    return label_by_components(
                        whole.graph,
                        assignment.clusters,
                        lambda nodes: divide(whole) if nodes is None else divide_part(nodes),
                    )
            return self.clusters(without_loops(adjacency, whole.graph.nodes.first), assignment, dimensions)

    def clusters_of(self, vectors: Native, degrees: Array, assignment: Assignment) -> Array:
        """The same for a connected graph whose vectors are at hand."""
        with self._placement(vectors) as placement:
            arrays, block = placement.arrays, placement.block(placement.hold(vectors))
            labels = labels_of(arrays, block, degrees if self.normalized else None, assignment)
            return in_order_of_appearance(labels, Rows.of(block.shape[0]))

    def pairs(self, adjacency: Native, k: int) -> Eigenpairs:
        """The lowest eigenpairs. The vectors stay on the GPU if the adjacency is there."""
        with self._placement(adjacency) as placement:
            laplacian = laplacian_on(placement, native_adjacency(adjacency, self.executor.team), self.normalized)
            pairs = graph_pairs(laplacian, k, self.tolerances, self.progress)
            return replace(pairs, vectors=placement.fetch(pairs.vectors))

    @contextmanager
    def _placement(self, given: Native) -> Iterator[Placement]:
        executor = self.executor
        with executor.team.together(), executor.graph_arrays() as arrays, placement_for(arrays, given) as placement:
            yield placement

    @contextmanager
    def _laplacian(self, adjacency: Native) -> Iterator[Laplacian]:
        with self._placement(adjacency) as placement:
            yield laplacian_on(placement, native_adjacency(adjacency, self.executor.team), self.normalized)


def without_loops(adjacency: Native, first_row: int = 0) -> Native:
    """A copy of a CSR matrix. CuPy's `eliminate_zeros` would also drop its negative entries."""
    xp, indptr = namespace(adjacency), adjacency.indptr
    is_kept = entry_rows(adjacency) != adjacency.indices - first_row
    loops_before = xp.searchsorted(xp.flatnonzero(~is_kept), indptr).astype(indptr.dtype)
    return csr(adjacency.data[is_kept], adjacency.indices[is_kept], indptr - loops_before, adjacency.shape)
