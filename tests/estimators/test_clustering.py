"""Clusters of graphs: what loops, stray nodes and components do to them, and where they are computed."""

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
from sklearn import datasets
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import kneighbors_graph
from sklearn.preprocessing import scale
from support import DEVICES, adjacency_of

from smgp import AccuracyWarning, SpectralMemoryGraph, SpectralMethods
from smgp.executors.clustering import labels as labelling


@pytest.fixture(params=["software", *(name for name in DEVICES if name != "model")])
def in_floats(request, open_executor):
    return open_executor(request.param)


def clusters(graph, count, executor=None):
    return SpectralMethods(sp.csr_array(graph), executor=executor).spectral_clustering(count)


def cliques(*sizes):
    return sp.block_diag([sp.csr_array(np.ones((size, size))) for size in sizes], "csr")


@pytest.mark.parametrize("strays", [[1] * 5, [2, 3, 5] * 4], ids=["isolated nodes", "tiny components"])
def test_strays_do_not_use_up_clusters(in_floats, strays):
    points, digits = datasets.load_digits(return_X_y=True)
    graph = kneighbors_graph(points, 10)
    graph = (graph + graph.T) / 2
    alone, with_strays = (clusters(g, 10, in_floats) for g in (graph, sp.block_diag([graph, cliques(*strays)])))
    assert with_strays[: len(digits)].tolist() == alone.tolist()
    assert set(with_strays[len(digits) :]) == {np.bincount(alone).argmax()}
    assert adjusted_rand_score(digits, alone) > 0.75


def test_loops_do_not_count(in_floats):
    points, wines = datasets.load_wine(return_X_y=True)
    assert adjusted_rand_score(wines, clusters(rbf_kernel(scale(points), gamma=1), 3, in_floats)) > 0.43


def test_the_large_component_of_an_email_network_is_divided(real_graphs, in_floats):
    graph = SpectralMemoryGraph.from_file(real_graphs / "email-Eu-core.txt")
    sizes = np.bincount(SpectralMethods(graph, executor=in_floats).spectral_clustering(10))
    assert len(sizes) == 10
    assert 5 < sizes.min() <= sizes.max() <= 529


def test_more_real_components_than_clusters_are_told():
    with pytest.warns(
        AccuracyWarning, match="4 components of 8 or more nodes, and only 3 clusters, so the last 2"
    ) as w:
        labels = clusters(cliques(9, 30, 1, 8, 20), 3)
    assert labels.tolist() == [0] * 9 + [1] * 31 + [0] * 8 + [2] * 20
    assert w[0].filename == __file__


@pytest.mark.parametrize(
    ("sizes", "count", "expected"),
    [
        ((200, 1, 12), 2, [201, 12]),  # a small component is no stray
        ((9, 1, 1, 1), 11, [2] + [1] * 10),  # strays count when the nodes run out
        ((1, 1, 1), 3, [1, 1, 1]),
        ((5, 5), 1, [10]),
        ((6,), 1, [6]),
    ],
)
def test_cluster_sizes(sizes, count, expected):
    assert sorted(np.bincount(clusters(cliques(*sizes), count)), reverse=True) == expected


def test_weakly_tied_nodes_do_not_use_up_clusters():
    """scikit-learn's index is 0 here: nine of its clusters are outliers."""
    points, digits = datasets.load_digits(return_X_y=True)
    assert adjusted_rand_score(digits, clusters(rbf_kernel(scale(points)), 10)) > 0.4


def test_a_sample_does_not_miss_small_clusters(in_floats, monkeypatch):
    monkeypatch.setattr(labelling, "_LEAST_SAMPLE", 1)
    sizes = [1500, 25, 1000, 25, 30]
    chances = np.diag(20 / np.array(sizes)) + 2e-5
    graph = adjacency_of(nx.stochastic_block_model(sizes, chances, seed=0))
    assert clusters(graph, 5, in_floats).tolist() == np.repeat(range(5), sizes).tolist()


def test_labels_come_from_the_device_and_repeat(hal, open_executor):
    executor = open_executor(hal.device, "float32")
    graph = adjacency_of(nx.grid_2d_graph(12, 17))
    assert clusters(graph, 7, executor).tolist() == clusters(graph, 7, executor).tolist()
    assert executor.stats.device["hardmax"]
    assert set(executor.stats.host) <= {"prepare", "small_eigenproblem"}


def test_the_degree_scaled_embedding():
    graph = adjacency_of(nx.karate_club_graph())
    methods = SpectralMethods(graph)
    scaled = methods.spectral_embedding(3, degree_scaled=True)
    np.testing.assert_allclose(scaled * np.sqrt(graph.sum(axis=1))[:, None], methods.spectral_embedding(3))
    methods.compute_laplacian(normalized=False)
    np.testing.assert_array_equal(methods.spectral_embedding(3, degree_scaled=True), methods.spectral_embedding(3))
