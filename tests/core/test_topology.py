import itertools
import math

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
from ripser import ripser
from scipy.spatial.distance import pdist, squareform
from support import CARDS, DEVICES

from smgp.core.graph import SpectralMemoryGraph
from smgp.core.topology import TopologicalAnalyzer
from smgp.executors import HWExecutor, limits

INF = math.inf


@pytest.fixture(params=["software", *DEVICES])
def executor(request, open_executor):
    return open_executor(request.param)


def graph_of(vectors, executor=None):
    graph = SpectralMemoryGraph(np.shape(vectors)[1], executor=executor)
    for node, vector in enumerate(vectors):
        graph.add_node(node, vector=vector)
    return graph


def clustered(seed, n=30, dim=203, clusters=3):
    rng = np.random.default_rng(seed)
    centres = rng.choice([-1, 1], (clusters, dim))
    return centres[np.arange(n) % clusters] * rng.choice([-1, 1], (n, dim), p=[0.03, 0.97])


def lone_nodes(n, executor=None):
    return SpectralMemoryGraph.from_scipy(sp.csr_array((n, n)), executor)


def persistence(matrix, max_dimension=2, executor=None, **options):
    return TopologicalAnalyzer(SpectralMemoryGraph(), max_dimension, executor).compute_persistence(matrix, **options)


def assert_as_ripser(result, matrix):
    """Ripser works in float32, where distances that differ in the last places of float64 tie."""
    expected = ripser(matrix, len(result["diagrams"]) - 1, distance_matrix=True)["dgms"]
    for ours, theirs in zip(result["diagrams"], expected, strict=True):
        narrowed = np.array(ours, np.float32).tolist()
        assert sorted(bar for bar in narrowed if bar[0] < bar[1]) == sorted(theirs.tolist())
        assert np.isin(ours, [*matrix.flat, INF]).all()


def distance(a, b, p=1.0):
    return TopologicalAnalyzer(SpectralMemoryGraph()).wasserstein_distance({"diagrams": [a]}, {"diagrams": [b]}, p)


@pytest.mark.parametrize("max_dimension", [0, 2])
@pytest.mark.parametrize("seed", range(3))
def test_barcodes_of_vectors_equal_ripsers(executor, seed, max_dimension):
    vectors = np.random.default_rng(seed).choice([-1, 1], (25, (4, 70, 1001)[seed]))
    analyzer = TopologicalAnalyzer(graph_of(vectors, executor), max_dimension)
    matrix, result = analyzer.compute_distance_matrix(), analyzer.compute_persistence()
    np.testing.assert_allclose(matrix, squareform(pdist(vectors, "cosine")), rtol=0, atol=1e-15)
    assert_as_ripser(result, matrix)
    assert result == TopologicalAnalyzer(graph_of(vectors), max_dimension).compute_persistence()


@pytest.mark.parametrize("kind", ["float64", "float32", "ties", "repeats", "apart", "apart with ties"])
@pytest.mark.parametrize("seed", range(3))
def test_barcodes_of_matrices_equal_ripsers(executor, kind, seed):
    rng = np.random.default_rng(seed)
    points = rng.standard_normal((30, 4))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    matrix = squareform(pdist(points[rng.integers(30, size=30)] if kind == "repeats" else points))
    matrix = np.ceil(matrix * 4) if "ties" in kind else matrix.astype(np.float32) if kind == "float32" else matrix
    if "apart" in kind:
        part = np.arange(30) % 7 // 5 + (np.arange(30) == 0) * 2
        matrix[part[:, None] != part] = INF
    result = persistence(matrix, 2, executor)
    assert_as_ripser(result, matrix)
    assert sum(death == INF for _, death in result["diagrams"][0]) == (3 if "apart" in kind else 1)
    assert result == persistence(matrix)


@pytest.mark.parametrize("unit", [1, 1e-300, 1e300])
def test_ends_of_bars_are_the_matrixs_own_values(executor, unit):
    """A square whose sides and diagonals are all the same number in float32."""
    a, b, c, d, across, down = unit * (1 + np.array([4, 1, 3, 2, 6, 5]) * 2.0**-50)
    result = persistence(squareform([a, across, d, b, down, c]), 1, executor)
    assert result["diagrams"] == [[(0, b), (0, d), (0, c), (0, INF)], [(a, down)]]


def test_zero_distances_give_no_bars(executor):
    result = persistence([[0, -0.0, 2], [-0.0, 0, 1], [2, 1, 0]], 1, executor, scale=0)
    assert result == {"diagrams": [[(0, 1), (0, INF)], []], "betti_numbers": [2, 0], "scale": 0}


@pytest.mark.parametrize("max_dimension", [0, 2])
@pytest.mark.parametrize("n", [0, 1])
def test_the_smallest_graphs(executor, n, max_dimension):
    analyzer = TopologicalAnalyzer(lone_nodes(n, executor), max_dimension)
    expected = {
        "diagrams": [[(0, INF)] * n] + [[]] * max_dimension,
        "betti_numbers": [n] + [0] * max_dimension,
        "scale": 0,
    }
    assert analyzer.compute_persistence() == expected
    for metric in ("cosine", "graph"):
        matrix = analyzer.compute_distance_matrix(metric)
        assert matrix.shape == (n, n)
        assert analyzer.compute_persistence(matrix) == expected
    assert analyzer.prune_by_persistence(INF).num_nodes == n


def test_real_vectors(executor):
    vectors = np.random.default_rng(0).standard_normal((20, 5))
    expected = squareform(pdist(vectors, "cosine"))
    expected[3], expected[:, 3], expected[3, 3] = 1, 1, 0
    vectors[:4] *= [[1e300], [1e-300], [7], [0]]
    analyzer = TopologicalAnalyzer(graph_of(vectors, executor), 0)
    matrix = analyzer.compute_distance_matrix()
    np.testing.assert_allclose(matrix, expected, rtol=0, atol=1e-15)
    assert (matrix == matrix.T).all()
    assert_as_ripser(analyzer.compute_persistence(), matrix)
    assert executor.stats.host["cosine_distances"] == 2


def test_the_graph_metric_counts_edges_in_either_direction():
    source = nx.gnm_random_graph(25, 28, seed=1, directed=True)
    nx.set_edge_attributes(source, {edge: weight for weight, edge in enumerate(source.edges)}, "weight")
    matrix = TopologicalAnalyzer(SpectralMemoryGraph.from_networkx(source)).compute_distance_matrix("graph")
    np.testing.assert_array_equal(matrix, nx.floyd_warshall_numpy(source.to_undirected(), weight=None))
    assert np.isinf(matrix).any()


@pytest.mark.parametrize(
    ("shape", "scale", "betti"),
    [
        (nx.cycle_graph(9), 0.5, [9, 0, 0]),
        (nx.cycle_graph(9), 1, [1, 1, 0]),
        (nx.cycle_graph(9), 4, [1, 0, 0]),
        (nx.octahedral_graph(), 1, [1, 0, 1]),
        (nx.grid_2d_graph(4, 4), 1, [1, 9, 0]),
        (nx.disjoint_union(nx.cycle_graph(5), nx.complete_graph(4)), 1, [2, 1, 0]),
        (nx.disjoint_union(nx.path_graph(3), nx.path_graph(4)), None, [2, 0, 0]),
    ],
)
def test_betti_numbers_of_known_shapes(executor, shape, scale, betti):
    analyzer = TopologicalAnalyzer(SpectralMemoryGraph.from_networkx(shape, executor))
    assert (
        analyzer.compute_persistence(analyzer.compute_distance_matrix("graph"), scale=scale)["betti_numbers"] == betti
    )


def test_the_default_scale_sees_clusters_and_a_circle():
    assert TopologicalAnalyzer(graph_of(clustered(0))).compute_persistence()["betti_numbers"] == [3, 0, 0]
    angles = np.random.default_rng(0).uniform(0, 2 * np.pi, 60)
    matrix = squareform(pdist(np.column_stack([np.cos(angles), np.sin(angles)])))
    result = persistence(matrix, 1)
    assert result["betti_numbers"] == [1, 1]
    assert result == persistence(matrix, 1, scale=result["scale"])


@pytest.mark.parametrize("name", [*DEVICES, *{"sim"} & {*CARDS}])
def test_dimension_0_stays_on_the_device(open_executor, name):
    executor, vectors = open_executor(name), clustered(1, n=40)
    result = TopologicalAnalyzer(graph_of(vectors), 0, executor).compute_persistence()
    assert result == TopologicalAnalyzer(graph_of(vectors), 0).compute_persistence()
    assert (executor.stats.device, executor.stats.host) == ({"distances": 1, "spanning_tree": 1}, {})
    assert executor.hal.read_perf_counters().bytes_to_host == 2 * 40 * 4


def test_stats_name_the_hosts_work():
    with HWExecutor("model") as executor, HWExecutor("model", accel_ops=["hd"]) as other:
        TopologicalAnalyzer(graph_of(clustered(0), executor), 1).compute_persistence()
        TopologicalAnalyzer(graph_of(clustered(0), other), 0).compute_persistence()
    assert executor.stats.device == other.stats.host == {"distances": 1, "spanning_tree": 1}
    assert (executor.stats.host.keys(), other.stats.device) == ({"order_keys", "ripser"}, {})


def test_nothing_outlives_a_change_to_the_graph():
    graph = graph_of([[1, 1], [1, -1]])
    analyzer = TopologicalAnalyzer(graph, 0)
    assert analyzer.compute_persistence()["diagrams"] == [[(0, 1), (0, INF)]]
    graph.add_node(1, vector=[-1, -1])
    assert analyzer.compute_persistence()["diagrams"] == [[(0, 2), (0, INF)]]


def test_rounding_in_a_matrix_is_forgiven():
    matrix = np.array([[1e-16, 1, 3], [1 - 1e-8, -1e-16, 2], [3, 2 + 1e-8, 0]])
    before = matrix.copy()
    assert persistence(matrix, 0)["diagrams"] == [[(0, 1), (0, 2), (0, INF)]]
    assert (matrix == before).all()


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        ([[0, np.nan], [1, 0]], r"hold numbers, but entry \(0, 1\) is nan"),
        ([[0, -1], [-1, 0]], "not be negative"),
        ([[0, -INF], [-INF, 0]], "not be negative"),
        ([[0, 1], [1.01, 0]], r"be symmetric, but entry \(1, 0\)"),
        ([[0, INF], [1, 0]], "be symmetric"),
        ([[1, 0.5], [0.5, 1]], "zero diagonal"),
        ([[0, 1, 2], [1, 0, 3]], "must be square"),
        ([1, 2, 3], "must be square"),
        ([["0"]], "real numbers"),
        (sp.eye_array(2), "must be dense"),
    ],
)
def test_bad_matrices_are_refused(matrix, message):
    with pytest.raises(ValueError, match=message):
        persistence(matrix)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a: TopologicalAnalyzer(a.graph, -1), "max_dimension"),
        (lambda a: a.compute_distance_matrix("euclidean"), "metric must be"),
        (lambda a: a.compute_persistence(scale=-1), "scale must be"),
        (lambda a: a.compute_persistence(scale=INF), "scale must be"),
        (lambda a: a.compute_persistence(), "vector of node 1.* is NaN"),
        (lambda a: a.prune_by_persistence(np.nan), "threshold"),
        (lambda a: a.wasserstein_distance([(0, 1)], [(0, 1)]), "dict with 'diagrams'"),
        (lambda a: distance([], [], 0.5), "p must be"),
        (lambda a: distance([], [], INF), "p must be"),
        (lambda a: distance([(0, 1, 2)], []), "pairs"),
        (lambda a: distance([(2, 1)], []), r"bar \(2.0, 1.0\)"),
        (lambda a: distance([], [(0, np.nan)]), r"bar \(0.0, nan\)"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call(TopologicalAnalyzer(graph_of([[1, 2], [np.nan, 1]])))


def test_sizes_that_would_exhaust_memory_are_refused(executor, monkeypatch):
    monkeypatch.setattr(limits, "host_memory", lambda: 16 * 10**9)
    for n, call, message in [
        (10**6, lambda a: a.prune_by_persistence(), "1,000,000 points would need about 4,000 GB.*take a sample"),
        (10**6, lambda a: a.compute_distance_matrix(), "can have 65,000 points"),
        (40_000, lambda a: a.compute_distance_matrix("graph"), "matrix of 40,000 points.*take a sample"),
        (0, lambda a: a.compute_persistence(np.broadcast_to(0, (40_000, 40_000))), "matrix of 40,000 points"),
        (2000, lambda a: a.compute_persistence(), "dimension 2 on 2,000 points.*lower max_dimension"),
    ]:
        with pytest.raises(ValueError, match=message):
            call(TopologicalAnalyzer(lone_nodes(n, executor)))
    assert not executor.stats.device + executor.stats.host


@pytest.mark.parametrize(("n", "max_dimension"), [(302, 1), (152, 2)])
def test_many_unrelated_vectors_are_refused_above_dimension_0(n, max_dimension):
    graph = SpectralMemoryGraph(seed=0)
    for node in range(n):
        graph.add_node(node)
    with pytest.raises(ValueError, match=f"{n - 1} nodes have vectors unrelated.*use max_dimension=0"):
        TopologicalAnalyzer(graph, max_dimension).compute_persistence()
    assert len(TopologicalAnalyzer(graph, 0).compute_persistence()["diagrams"][0]) == n
    for vectors in (np.eye(n), np.random.default_rng(0).standard_normal((n, 3))):
        assert len(TopologicalAnalyzer(graph_of(vectors), max_dimension).compute_persistence()["diagrams"][0]) == n


def test_too_many_distances_to_rank_or_bars_to_match_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "host_memory", lambda: 300_000)
    matrix = squareform(pdist(np.random.default_rng(0).random((100, 2))))
    with HWExecutor("model") as executor:
        with pytest.raises(ValueError, match="pass them as float32"):
            persistence(matrix, 0, executor)
        assert len(persistence(matrix.astype(np.float32), 0, executor)["diagrams"][0]) == 100
    with pytest.raises(ValueError, match="matching 200 bars"):
        distance([(0, 1)] * 100, [(0, 2)] * 100)


def test_the_matching_is_optimal_not_greedy():
    assert distance([(0, 10), (0, 13)], [(0, 12), (0, 15)]) == 4


def best_by_trying_all(a, b, p):
    def cost(x, y):
        if x and y:
            return max(abs(x[0] - y[0]), abs(x[1] - y[1]))
        birth, death = x or y or (0, 0)
        return (death - birth) / 2

    left, right = a + [None] * len(b), b + [None] * len(a)
    totals = (sum(cost(x, y) ** p for x, y in zip(left, order, strict=True)) for order in itertools.permutations(right))
    return min(totals) ** (1 / p)


@pytest.mark.parametrize("p", [1, 2, 3.5])
def test_wasserstein_distances_equal_an_exhaustive_search(p):
    rng = np.random.default_rng(0)
    for trial in range(60):
        # Small integers, so that bars are often shared; every other time, all born at 0.
        a, b = (
            rng.integers([4 if trial % 2 else 1, 9], size=(count, 2)).cumsum(axis=1).tolist()
            for count in rng.integers(4, size=2)
        )
        assert distance(a, b, p) == pytest.approx(best_by_trying_all(a, b, p), rel=1e-14)


def test_above_p_1_equal_bars_need_not_match_each_other():
    assert distance([(0, 10), (0, 11)], [(0, 11), (0, 12)], 2) == pytest.approx(math.sqrt(2), rel=1e-15)


def test_endless_bars_match_by_birth():
    assert distance([(0, INF), (5, INF), (0, 1)], [(6, INF), (2, INF)]) == 3.5
    assert distance([(0, INF)] * 2, [(0, INF)]) == INF


@pytest.mark.parametrize("p", [1, 2])
def test_distances_add_over_shared_dimensions_and_vanish_against_oneself(p):
    analyzer = TopologicalAnalyzer(graph_of(np.random.default_rng(0).standard_normal((30, 4))))
    result = analyzer.compute_persistence()
    assert repr(analyzer.wasserstein_distance(result, result, p)) == "0.0"
    assert analyzer.wasserstein_distance({"diagrams": [[(0, 2)], [(1, 5)], [(0, 9)]]}, {"diagrams": [[], []]}, p) == 3


def test_pruning_keeps_the_oldest_node_of_each_group(executor):
    graph = graph_of(clustered(2), executor)
    graph.add_edge(0, 1, "kept")
    graph.add_edge(0, 3, "lost")
    pruned = TopologicalAnalyzer(graph).prune_by_persistence(0.5)
    assert (pruned.nodes(), [data["relation"] for *_, data in pruned.edges()]) == ([0, 1, 2], ["kept"])
    assert (pruned.get_node(2)["vector"] == graph.get_node(2)["vector"]).all()
    assert (graph.num_nodes, executor.stats.host["ripser"]) == (30, 0)


@pytest.mark.parametrize("threshold", [0, 0.125, 0.25, 0.26, 0.5, 3])
def test_pruning_removes_exactly_the_bars_that_die_before_the_threshold(executor, threshold):
    analyzer = TopologicalAnalyzer(graph_of(np.random.default_rng(0).choice([-1, 1], (30, 8)), executor))
    close = nx.from_numpy_array(analyzer.compute_distance_matrix() < threshold)
    assert analyzer.prune_by_persistence(threshold).nodes() == sorted(map(min, nx.connected_components(close)))


def test_stability(executor):
    original = graph_of(clustered(3), executor)
    assert TopologicalAnalyzer(original).stability_check(original, 0) is True
    merged = TopologicalAnalyzer(original.subgraph(range(0, 30, 3)))
    assert (merged.stability_check(original, 0.5), merged.stability_check(original, 5)) == (False, True)


@pytest.mark.parametrize("diagrams", [[[]], [[(0, INF)]], [[(0, 1 + i / 300) for i in range(300)], [(1, INF)], []]])
def test_the_barcode_plot_replaces_a_file_whole_or_not_at_all(tmp_path, diagrams):
    analyzer, path = TopologicalAnalyzer(SpectralMemoryGraph()), tmp_path / "bars.PNG"
    analyzer.plot_barcode({"diagrams": diagrams, "scale": 0.0}, str(path))
    assert path.read_bytes().startswith(b"\x89PNG")
    earlier = path.rename(tmp_path / "bars.doc")
    with pytest.raises(ValueError, match="'doc' is not supported"):
        analyzer.plot_barcode({"diagrams": diagrams}, earlier)
    assert [file.read_bytes()[:4] for file in tmp_path.iterdir()] == [b"\x89PNG"]


@pytest.mark.parametrize(
    ("a", "b", "p", "moves"),
    [
        ([1, 1.1, 1e6], [1.11, 1.01, 1e6], 50, [0.01] * 2),
        ([10, 10.01, 10.02], [10.021, 10.011, 10.001], 150, [1e-3] * 3),
    ],
)
def test_the_matching_is_optimal_for_a_large_p(a, b, p, moves):
    a, b = ({"diagrams": [[(0, death) for death in deaths]]} for deaths in (a, b))
    distance = TopologicalAnalyzer(SpectralMemoryGraph()).wasserstein_distance(a, b, p)
    assert distance == pytest.approx(moves[0] * len(moves) ** (1 / p))
