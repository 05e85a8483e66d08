"""GPUs prepare graphs themselves, and must agree with the host."""

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
from support import DEVICES, GPU_STYLE, adjacency_of, assert_eigenpairs

from smgp.executors.operators import graphs
from smgp.executors.operators.components import component_roots
from smgp.golden_models.device import elements
from smgp.hal import Format


@pytest.fixture(params=[name for name in DEVICES if name != "model" and name + GPU_STYLE not in DEVICES])
def gpu(request, open_executor):
    return open_executor(request.param)


def untidy(n, entries, seed):
    """Directed, unsorted, with a hub, loops, repeats and stored zeros."""
    rng = np.random.default_rng(seed)
    rows = np.sort(rng.integers(0, n, entries))
    cols = np.where(rng.random(entries) < 0.3, n // 2, rng.integers(0, n, entries))
    return sp.csr_array((rng.integers(0, 4, entries) / 2, cols, np.searchsorted(rows, np.arange(n + 1))), shape=(n, n))


def shuffled_paths():
    order = np.random.default_rng(0).permutation(60_000)
    return adjacency_of(nx.disjoint_union_all([nx.path_graph(20_000)] * 3))[order][:, order]


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64, bool])
@pytest.mark.parametrize(
    "adjacency",
    [untidy(2, 0, 0), untidy(5, 40, 1), untidy(300, 250, 2), untidy(3000, 40_000, 3), shuffled_paths()],
    ids=lambda matrix: f"{matrix.shape[0]} nodes",
)
def test_the_device_agrees_with_the_host(gpu, adjacency, dtype):
    adjacency = sp.csr_array((adjacency.data.astype(dtype), adjacency.indices, adjacency.indptr), adjacency.shape)
    device = gpu.hal.back_end
    prepared = device.prepare_graph(adjacency.indptr, adjacency.indices, adjacency.data, Format.FLOAT32)
    expected = graphs.undirected(adjacency)
    for view, array in zip(prepared[:3], (expected.indptr, expected.indices, expected.data), strict=True):
        np.testing.assert_array_equal(elements(device.read(view.handle, 0, view.span), view)[0], array)
    np.testing.assert_array_equal(prepared.degrees, expected.sum(axis=1))
    np.testing.assert_array_equal(prepared.roots, component_roots(expected))
    assert prepared.loops == np.count_nonzero(expected.diagonal())


def test_stats_say_where_a_graph_was_prepared(gpu):
    adjacency = untidy(100, 600, 4)
    assert_eigenpairs(gpu, adjacency, 4)
    assert (gpu.stats.device["prepare"], gpu.stats.host["prepare"]) == (1, 0)
    assert_eigenpairs(gpu, adjacency * 1e-100, 4)
    assert (gpu.stats.device["prepare"], gpu.stats.host["prepare"]) == (1, 1)


def test_the_callers_matrix_is_left_alone(executor):
    adjacency, original = untidy(100, 600, 5), untidy(100, 600, 5)
    executor.eigenpairs(adjacency, 3)
    for name in ("indptr", "indices", "data"):
        np.testing.assert_array_equal(getattr(adjacency, name), getattr(original, name))
