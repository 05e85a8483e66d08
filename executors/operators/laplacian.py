"""A graph's Laplacian as an operator, and building it on the host."""

from __future__ import annotations

from functools import cached_property, partial

import numpy as np
import scipy.sparse as sp

from smgp.executors.arrays.base import Arrays, Block, Network, Sparse
from smgp.executors.arrays.device import DeviceArrays
from smgp.executors.operators import graphs
from smgp.executors.operators.graphs import GraphFacts
from smgp.executors.operators.matrices import SparseOperator
from smgp.executors.operators.pencil import Pencil, pencil_resolution
from smgp.executors.ranks.rows import entry_rows
from smgp.hal.formats import Array


class Laplacian(SparseOperator):
    """Its `unit` brings the spectrum into [0, upper] ⊆ [0, 2]. Each component has a null vector.

    `edges` are the graph's weights times `graphs.edge_scale`, if the format can hold those.
    """

    def __init__(
        self,
        arrays: Arrays,
        graph: GraphFacts,
        normalized: bool,
        matrix: Sparse,
        edges: Sparse | None,
        unit: float = 1.0,
        upper: float = 2.0,
    ) -> None:
        super().__init__(arrays, matrix, graph.nodes, 0.0, upper, unit)
        self.graph = graph
        self.normalized = normalized
        self.nullity = graph.components
        self.has_pencil = edges is not None
        self._edges = edges

    @property
    def resolution(self) -> float:
        return pencil_resolution(self.arrays, self.norm) if self.has_pencil else super().resolution

    def null_vectors(self, count: int) -> Array:
        return self.graph.null_vectors(count, self.normalized)

    def null_block(self, count: int, bound: float) -> Block:
        if not self.has_pencil or self.graph.roots is not None:
            return super().null_block(count, bound)
        block = self.arrays.empty(self.rows, 1, bound)
        self.arrays.axpby(block, self._null_entry, self._mass_roots)
        return block

    def pencil(self) -> Pencil:
        return self._pencil

    def pencil_null_block(self, count: int) -> Block:
        """Exactly constant on each component, so that no edge has a difference."""
        if self.graph.roots is None:
            return self.arrays.full(self.rows, 1, self._null_entry)
        return self.arrays.upload_share(self.rows, self.graph.indicators(count, self._masses()), 1.0)

    def project_finely(self, x: Block, scratch: Block) -> tuple[Array, Array]:
        if not self.has_pencil:
            return self.project(x, scratch)
        unscaled = self.arrays.empty(self.rows, x.shape[1], 1.0)
        self.arrays.scale_rows(unscaled, x, self._pencil.mass_roots, divide=True)
        products = self._pencil.project_finely(unscaled, scratch)
        self.arrays.free(unscaled)
        return products

    def _masses(self) -> Array:
        if not self.normalized:
            return np.ones(self.graph.nodes.own)
        degrees = self.graph.degrees.astype(np.float64)
        return np.where(degrees > 0, degrees * graphs.edge_scale(self.graph, True, self.arrays.format), 1)

    @cached_property
    def _mass_roots(self) -> Block:
        arrays = self.arrays
        if not self.normalized:
            return arrays.full(self.rows, 1, 1.0)
        if self.graph.roots is not None or not isinstance(arrays, DeviceArrays):
            return arrays.upload_share(self.rows, np.sqrt(self._masses())[:, None], 1.0)
        # On a GPU's host each pass over the nodes takes as long as ten sparse steps.
        assert self._edges is not None
        roots = arrays.full(self.rows, 1, 1.0)
        arrays.scale_rows(roots, roots, arrays.inverse_root_degrees(self._edges), divide=True)
        return roots

    @cached_property
    def _null_entry(self) -> float:
        """Each entry of the pencil's null vector, in a connected graph."""
        return 1 / float(self.arrays.column_norms(self._mass_roots, 1.0)[0])

    @cached_property
    def _pencil(self) -> Pencil:
        masses = self.arrays.empty(self.rows, 1, 1.0)
        self.arrays.scale_rows(masses, self._mass_roots, self._mass_roots)
        return Pencil(self.arrays, Network(self._edges), masses, self._mass_roots, self.norm)


def host_laplacian(arrays: Arrays, adjacency: sp.csr_array, normalized: bool) -> Laplacian:
    arrays.stats.host.update(["prepare", "laplacian"])
    weights, graph, scale = graphs.prepare(adjacency, normalized, arrays.team)
    nodes, factor = graph.nodes.placed, graphs.edge_scale(graph, normalized, arrays.format)
    weights = graph.nodes.placed_matrix(weights)
    degrees = graph.nodes.placed_values(graph.degrees)
    upload = partial(arrays.upload_sparse_share, nodes, nodes)
    edges = upload(weights * factor, 1.0) if factor else None
    if not normalized:
        unit, upper = graph.degree_unit
        matrix = (graphs.diagonal_matrix(degrees, nodes) - weights) / unit
        return Laplacian(arrays, graph, False, upload(matrix, upper), edges, unit * scale, upper)
    roots = np.sqrt(degrees)
    weights.data /= roots[entry_rows(weights)] * nodes.lookup(weights.indices)(roots)
    matrix = graphs.diagonal_matrix((degrees > 0).astype(float), nodes) - weights
    return Laplacian(arrays, graph, True, upload(matrix, 2.0), edges)
