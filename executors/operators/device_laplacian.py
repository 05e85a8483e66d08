"""Building a graph's Laplacian on a device."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp

from smgp.executors.arrays.device import DeviceArrays, DeviceBlock, DeviceSparse
from smgp.executors.arrays.placement import CudaPlacement, Placement
from smgp.executors.interchange import Native, as_csr, gpu_index, native, on_gpu_of, to_host
from smgp.executors.operators import graphs
from smgp.executors.operators.graphs import GraphFacts
from smgp.executors.operators.laplacian import Laplacian, host_laplacian
from smgp.executors.ranks.rows import Rows, entry_rows
from smgp.executors.ranks.team import ALONE, Team
from smgp.hal.device import PreparedGraph
from smgp.hal.formats import Format
from smgp.hal.isa import Op

# All arrays of a Laplacian share this bound, and so their binary point: 29 fractional bits, up to 4.
_BOUND = 2.0


def native_adjacency(given: Any, team: Team = ALONE) -> Native:
    """As `graphs.as_adjacency`, but a matrix on a GPU stays there, unless ranks must exchange its rows."""
    matrix = native(given)
    if gpu_index(matrix) is None or team.size > 1:
        return graphs.as_adjacency(to_host(matrix), team)
    graphs.check_adjacency(matrix)
    with on_gpu_of(matrix):
        is_float = matrix.dtype in (np.float32, np.float64)
        return as_csr(matrix if is_float else matrix.astype(np.float64))


def laplacian_on(placement: Placement, adjacency: Native, normalized: bool) -> Laplacian:
    """The Laplacian in the placement's arrays, which may be the host's."""
    if isinstance(placement.arrays, DeviceArrays):
        return device_laplacian(placement.arrays, adjacency, normalized, placement)
    return host_laplacian(placement.arrays, to_host(adjacency), normalized)


def device_laplacian(
    arrays: DeviceArrays, adjacency: Native, normalized: bool, placement: Placement | None = None
) -> Laplacian:
    # A CPU behind OpenCL prepares a graph no faster than SciPy does.
    on_gpu = arrays.session.hal.info.kind == "gpu"
    laplacian = _prepare_on_device(arrays, _prepared(arrays, adjacency, placement), normalized) if on_gpu else None
    return laplacian or _prepare_on_host(arrays, to_host(adjacency), normalized)


def _prepared(arrays: DeviceArrays, adjacency: Native, placement: Placement | None) -> PreparedGraph | None:
    hal = arrays.session.hal
    if not (isinstance(placement, CudaPlacement) and gpu_index(adjacency) == placement.index):
        adjacency = to_host(adjacency)
        return hal.prepare_graph(adjacency.indptr, adjacency.indices, adjacency.data, arrays.format)
    # The device copies what it is lent, so the user's arrays are only read.
    indptr, indices = (placement.lend(part[None], Format.INDEX) for part in (adjacency.indptr, adjacency.indices))
    weights = placement.lend(adjacency.data[None], Format(adjacency.dtype.name))
    return hal.prepare_graph(indptr, indices, weights, arrays.format)


def _prepare_on_device(arrays: DeviceArrays, prepared: PreparedGraph | None, normalized: bool) -> Laplacian | None:
    """None if the device declines; the host then prepares the graph, or says what is wrong with it."""
    if prepared is None:
        return None
    indptr, indices, weights = map(arrays.adopt, (prepared.indptr, prepared.indices, prepared.weights))
    if prepared.loops and not normalized:
        arrays.free(indptr, indices, weights)
        return None
    arrays.stats.device["prepare"] += 1
    if weights.view.format is not arrays.format:
        wide, weights = weights, arrays.zeros(1, indices.shape[1], _BOUND)
        arrays.run(Op.CONVERT, x=wide, out=weights)
        arrays.free(wide)
    nodes, edge_count = Rows(len(prepared.degrees)), (indices.view.cols + prepared.loops) // 2
    graph = GraphFacts(nodes, prepared.degrees, edge_count, prepared.loops, prepared.roots)
    edges = None
    if factor := graphs.edge_scale(graph, normalized, arrays.format):
        edges = DeviceSparse(indptr, indices, arrays.empty(*weights.shape, _BOUND))
        arrays.axpby(edges.values, factor, weights)
    if normalized:
        return Laplacian(arrays, graph, True, _assemble(arrays, indptr, indices, weights, weights), edges)
    unit, upper = graph.degree_unit
    arrays.axpby(weights, 1 / unit, weights)
    return Laplacian(arrays, graph, False, _assemble(arrays, indptr, indices, weights), edges, unit, upper)


def _prepare_on_host(arrays: DeviceArrays, adjacency: sp.csr_array, normalized: bool) -> Laplacian:
    arrays.stats.host["prepare"] += 1
    matrix, graph, scale = graphs.prepare(adjacency, normalized)
    indptr, indices = arrays.upload_indices(matrix.indptr), arrays.upload_indices(matrix.indices)
    factor = graphs.edge_scale(graph, normalized, arrays.format)
    edges = DeviceSparse(indptr, indices, arrays.upload(matrix.data[None] * factor, _BOUND)) if factor else None
    if not normalized:
        unit, upper = graph.degree_unit
        weights = arrays.upload(matrix.data[None] / unit, _BOUND)
        return Laplacian(arrays, graph, False, _assemble(arrays, indptr, indices, weights), edges, unit * scale, upper)

    # w / sqrt(d_i d_j) is unchanged if w is divided by s_i s_j, and d_i by s_i². Powers of two s_i that
    # bring each row's largest weight into [1/2, 2) keep light nodes as accurate as heavy ones.
    exponents = np.frexp(matrix.max(axis=1).toarray().ravel())[1] // 2
    of_rows = exponents[entry_rows(matrix)]
    weights = row_weights = arrays.upload(np.ldexp(matrix.data, -of_rows - exponents[matrix.indices])[None], _BOUND)
    if exponents.any():
        row_weights = arrays.upload(np.ldexp(matrix.data, -2 * of_rows)[None], _BOUND)
    return Laplacian(arrays, graph, True, _assemble(arrays, indptr, indices, weights, row_weights), edges)


def _assemble(
    arrays: DeviceArrays,
    indptr: DeviceBlock,
    indices: DeviceBlock,
    weights: DeviceBlock,
    row_weights: DeviceBlock | None = None,
) -> DeviceSparse:
    """The operands of a sparse step; normalized if `row_weights` gives the degrees. Frees the weights."""
    n, shift, scale = indptr.shape[1] - 1, weights.exponent, None
    if row_weights is not None:
        scale = arrays.zeros(1, n, _BOUND)
        arrays.run(Op.DEGREE_SCALE, shift, indptr=indptr, weights=row_weights, out=scale)
    values, diagonal = arrays.zeros(1, indices.shape[1], _BOUND), arrays.zeros(1, n, _BOUND)
    inputs = {"indptr": indptr, "indices": indices, "weights": weights, "scale": scale}
    arrays.run(Op.LAPLACIAN, shift, diagonal=diagonal, out=values, **inputs)
    arrays.free(*filter(None, {weights, row_weights, scale}))
    return DeviceSparse(indptr, indices, values, diagonal)
