"""`kneighbors_graph`, against all distances in float64."""

import doctest

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn
import sklearn.neighbors
from scipy.spatial.distance import cdist
from support import DEVICES

import smgp.neighbors
from smgp.executors.points import search
from smgp.hal import memory_limits
from smgp.neighbors import kneighbors_graph

RNG = np.random.default_rng(0)
CLOUD = RNG.standard_normal((1300, 12))
POINTS = {
    "cloud": CLOUD,
    "far from the origin": CLOUD + 1e4,
    "far apart": CLOUD + 1e4 * RNG.standard_normal((5, 12))[RNG.integers(5, size=1300)],
    "duplicates": CLOUD[RNG.integers(150, size=1300)],
    "one point": np.ones((600, 3)),
    "sorted line": np.arange(1300.0)[:, None] ** 1.5,
    "lattice": RNG.integers(5, size=(1300, 4)),
    "an outlier": np.r_[CLOUD, np.full((1, 12), 1e9)],
    "huge": CLOUD[:400] * 1e30,
    "tiny": CLOUD[:400] * 1e-30,
}


@pytest.fixture(params=["tree", "software", *DEVICES])
def searcher(request, open_executor, monkeypatch):
    monkeypatch.setattr(search, "_suits_tree", lambda *_: request.param == "tree")
    name = request.param.replace("tree", "software")
    executor = open_executor(name, None if name == "software" else "float32")
    yield executor
    counts = executor.stats.host if name == "software" else executor.stats.device
    assert set(executor.stats.host + executor.stats.device) == set(counts)
    assert set(counts) == {"tree_search" if request.param == "tree" else "nearest"}


def assert_nearest(graph, distances, k, rtol, atol=0.0):
    """Each row has k other points at their true distances, and those are the k least."""
    np.fill_diagonal(distances, np.inf)
    columns, entries = graph.indices.reshape(-1, k), graph.data.reshape(-1, k)
    assert (np.diff(np.sort(columns), axis=1) > 0).all()
    np.testing.assert_allclose(entries, np.take_along_axis(distances, columns, axis=1), rtol, atol)
    np.testing.assert_allclose(entries, np.sort(distances)[:, :k], rtol, atol)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", POINTS)
def test_euclidean_neighbours_are_exact(searcher, name, dtype):
    points = POINTS[name].astype(dtype)[: 500 if searcher.device == "model" else None]
    graph = kneighbors_graph(points, 7, mode="distance", executor=searcher)
    assert_nearest(graph, cdist(points, points), 7, 8 * np.finfo(dtype).eps)


@pytest.mark.parametrize("k", [1, 200, 399])
def test_any_number_of_neighbours(searcher, k):
    graph = kneighbors_graph(CLOUD[:400], k, mode="distance", executor=searcher)
    assert_nearest(graph, cdist(CLOUD[:400], CLOUD[:400]), k, 1e-14)


def test_cosine_neighbours_with_zero_and_extreme_rows(searcher):
    directions = CLOUD[:300, :3]
    lengths = np.where(np.arange(300) % 50 == 0, 0, 10.0 ** RNG.integers(-200, 200, 300))
    distances = cdist(directions, directions, "cosine")
    distances[lengths == 0] = distances[:, lengths == 0] = 1
    graph = kneighbors_graph(directions * lengths[:, None], 170, mode="distance", metric="cosine", executor=searcher)
    assert_nearest(graph, distances, 170, 0, 1e-14)


@pytest.mark.parametrize("metric", ["minkowski", "cosine", "manhattan"])
@pytest.mark.parametrize("include_self", [False, True, "auto"])
@pytest.mark.parametrize("mode", ["connectivity", "distance"])
@pytest.mark.parametrize("k", [1, 4])
def test_the_graph_is_scikit_learns(k, mode, include_self, metric):
    options = {"mode": mode, "include_self": include_self, "metric": metric}
    ours, theirs = (f(CLOUD[:60], k, **options) for f in (kneighbors_graph, sklearn.neighbors.kneighbors_graph))
    assert (type(ours), ours.dtype) == (type(theirs), theirs.dtype)
    np.testing.assert_array_equal(ours.indices, theirs.indices)
    np.testing.assert_allclose(ours.data, theirs.data, atol=1e-12)


def test_a_duplicate_is_still_its_own_first_neighbour():
    assert (kneighbors_graph(np.zeros((9, 2)), 3, include_self=True).diagonal() == 1).all()


@pytest.mark.parametrize(("columns", "searcher"), [(30, "nearest"), (100_000, "scikit_learn_search")])
def test_sparse_points(open_executor, columns, searcher):
    points, executor = sp.random_array((80, columns), density=10 / columns, rng=0).tocsr(), open_executor("software")
    graph = kneighbors_graph(points, 3, mode="distance", executor=executor)
    assert_nearest(graph, sklearn.metrics.pairwise_distances(points), 3, 1e-12)
    assert set(executor.stats.host) == {searcher}


@pytest.mark.parametrize(
    ("name", "format", "shape", "where"),
    [("model", "float32", (2048, 2), "tree_search"), ("model", "q8.24", (50, 9), "nearest")],
)
def test_the_statistics_say_when_the_host_searches(open_executor, name, format, shape, where):
    executor = open_executor(name, format)
    kneighbors_graph(RNG.random(shape), 2, executor=executor)
    assert (set(executor.stats.host), set(executor.stats.device)) == ({where}, set())


@pytest.mark.parametrize(
    ("points", "k", "options"),
    [
        ([[0], [np.nan], [1]], 1, {}),
        ([[0], [np.inf], [1]], 1, {}),
        ([0, 1, 2], 1, {}),
        (np.zeros((0, 2)), 1, {}),
        ([[0], [1]], 2, {}),
        ([[0], [1]], 3, {"include_self": True}),
        ([[0], [1]], 0, {}),
        ([[0], [1]], 1.0, {}),
        ([[0], [1]], 1, {"mode": "weights"}),
        ([[0], [1]], 1, {"metric": "euclid"}),
    ],
)
def test_bad_input_gets_scikit_learns_error(points, k, options):
    errors = []
    for function in (kneighbors_graph, sklearn.neighbors.kneighbors_graph):
        with pytest.raises(ValueError, match=r".") as raised:
            function(points, k, **options)
        errors.append((raised.type, str(raised.value)[:20]))
    assert errors[0] == errors[1]


def test_sizes_that_cannot_fit_are_refused(monkeypatch):
    with pytest.raises(ValueError, match="more than a graph's"):
        kneighbors_graph(np.zeros((100_000, 1)), 20_000)
    monkeypatch.setattr(memory_limits, "_tightest_limit", lambda: (1 << 28, "this machine"))
    with pytest.raises(MemoryError, match="10,000 neighbours of 100,000 points"):
        kneighbors_graph(np.zeros((100_000, 1)), 10_000)


def test_the_example_runs():
    assert tuple(doctest.testmod(smgp.neighbors)) == (0, 2)
