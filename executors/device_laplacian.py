"""Building a graph's Laplacian on a device."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import scipy.sparse as sp

from smgp.executors import graphs
from smgp.executors.graphs import GraphFacts
from smgp.executors.workspace import Block, Laplacian
from smgp.hal.formats import Format
from smgp.hal.isa import Op

if TYPE_CHECKING:
    from smgp.executors.device_workspace import DeviceWorkspace

# All arrays of a Laplacian share this bound, and so their binary point: 29 fractional bits, up to 4.
_BOUND = 2.0


def build(space: DeviceWorkspace, adjacency: sp.csr_array, normalized: bool) -> Laplacian:
    # A CPU behind OpenCL prepares a graph no faster than SciPy does.
    on_gpu = space.hal.back_end.info.kind == "gpu"
    laplacian = prepare_on_device(space, adjacency, normalized) if on_gpu else None
    return laplacian or _prepare_on_host(space, adjacency, normalized)


def prepare_on_device(space: DeviceWorkspace, adjacency: sp.csr_array, normalized: bool) -> Laplacian | None:
    """None if the device declines; the host then prepares the graph, or says what is wrong with it."""
    prepared = space.hal.back_end.prepare_graph(adjacency.indptr, adjacency.indices, adjacency.data, space.format)
    if prepared is None:
        return None
    indptr, indices, weights = map(space.adopt, (prepared.indptr, prepared.indices, prepared.weights))
    if prepared.loops and not normalized:
        space.free(indptr, indices, weights)
        return None
    space.stats.device["prepare"] += 1
    if weights.view.format is not space.format:
        wide, weights = weights, space.zeros(1, indices.shape[1], _BOUND)
        space.run(Op.CONVERT, x=wide, out=weights)
        space.free(wide)
    graph = GraphFacts(prepared.degrees, (indices.view.cols + prepared.loops) // 2, prepared.roots)
    if normalized:
        return Laplacian(graph, True, _assemble(space, indptr, indices, weights, weights))
    unit, upper = graphs.degree_unit(graph.degrees)
    space.axpby(weights, 1 / unit, weights)
    return Laplacian(graph, False, _assemble(space, indptr, indices, weights), unit, upper)


def _prepare_on_host(space: DeviceWorkspace, adjacency: sp.csr_array, normalized: bool) -> Laplacian:
    space.stats.host["prepare"] += 1
    matrix, graph, scale = graphs.prepare(adjacency, normalized)
    indptr, indices = (space.upload(array[None], 0, Format.INDEX) for array in (matrix.indptr, matrix.indices))
    if not normalized:
        unit, upper = graphs.degree_unit(graph.degrees)
        weights = space.upload(matrix.data[None] / unit, _BOUND)
        return Laplacian(graph, False, _assemble(space, indptr, indices, weights), unit * scale, upper)

    # w / sqrt(d_i d_j) is unchanged if w is divided by s_i s_j, and d_i by s_i². Powers of two s_i that
    # bring each row's largest weight into [1/2, 2) keep light nodes as accurate as heavy ones.
    exponents = np.frexp(matrix.max(axis=1).toarray().ravel())[1] // 2
    of_rows = exponents[graphs.entry_rows(matrix)]
    weights = row_weights = space.upload(np.ldexp(matrix.data, -of_rows - exponents[matrix.indices])[None], _BOUND)
    if exponents.any():
        row_weights = space.upload(np.ldexp(matrix.data, -2 * of_rows)[None], _BOUND)
    return Laplacian(graph, True, _assemble(space, indptr, indices, weights, row_weights))


def _assemble(
    space: DeviceWorkspace, indptr: Block, indices: Block, weights: Block, row_weights: Block = None
) -> tuple[Block, ...]:
    """The operands of a sparse step; normalized if `row_weights` gives the degrees. Frees the weights."""
    n, shift, scale = indptr.shape[1] - 1, weights.exponent, None
    if row_weights is not None:
        scale = space.zeros(1, n, _BOUND)
        space.run(Op.DEGREE_SCALE, shift, indptr=indptr, weights=row_weights, out=scale)
    values, diagonal = space.zeros(1, indices.shape[1], _BOUND), space.zeros(1, n, _BOUND)
    arrays = {"indptr": indptr, "indices": indices, "weights": weights, "scale": scale}
    space.run(Op.LAPLACIAN, shift, diagonal=diagonal, out=values, **arrays)
    space.free(*filter(None, {weights, row_weights, scale}))
    return indptr, indices, values, diagonal
