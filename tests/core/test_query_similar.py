import copy
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import REAL_DEVICES

from smgp.core import node_search
from smgp.core.graph import SpectralMemoryGraph
from smgp.executors import SoftwareExecutor

DIM = 1000


@pytest.fixture(params=["software", *REAL_DEVICES])
def graph(request, open_executor):
    graph = SpectralMemoryGraph(DIM, seed=1, executor=open_executor(request.param))
    for node in range(200):
        graph.add_node(node, "odd" if node % 2 else "even")
    return graph


def assert_ranks_by_cosine(graph, query, k, label=None):
    query, expected = np.array(query, float), []
    for node in graph.nodes():
        data = graph.get_node(node)
        vector = data["vector"].astype(float)
        if label in (None, data["label"]):
            expected.append((node, vector @ query / (np.sqrt((vector @ vector) * (query @ query)) or 1)))
    expected = sorted(expected, key=lambda pair: -pair[1])[:k]
    found = graph.query_similar(query, k, label)
    assert [node for node, _ in found] == [node for node, _ in expected]
    assert [score for _, score in found] == pytest.approx([score for _, score in expected], abs=1e-15)


@pytest.mark.parametrize("label", [None, "odd", "", "unknown"])
@pytest.mark.parametrize("k", [0, 1, 5, 150, 10**30])
def test_the_best_nodes_come_first(graph, k, label):
    assert_ranks_by_cosine(graph, graph.hd.generate()[0], k, label)


def test_a_node_is_exactly_itself_and_ties_keep_insertion_order(graph):
    vector = graph.get_node(7)["vector"]
    graph.add_node("twin", vector=vector.astype(float))
    graph.add_node(3, vector=3 * vector)
    found = graph.query_similar(vector.tolist(), 3)
    assert repr(found) == repr([(3, 1.0), (7, 1.0), ("twin", 1.0)])


def test_a_query_is_one_search_on_the_executors_device(graph):
    graph.remove_node(0)
    graph.query_similar(graph.hd.generate()[0], node_type="even")
    stats = graph.executor.stats
    assert (stats.device, stats.host) == (({"search": 1}, {}) if graph.executor.hal else ({}, {"search": 1}))


def test_only_changed_nodes_are_sent_again(open_executor, monkeypatch):
    graph = SpectralMemoryGraph(DIM, seed=1, executor=open_executor("model"))
    for node in range(500):
        graph.add_node(node)
    query = graph.hd.generate()[0]
    graph.query_similar(query)
    back_end, sent = graph.executor.hal.back_end, []
    write = back_end.write
    monkeypatch.setattr(back_end, "write", lambda *call: (sent.append(call[-1].size), write(*call)))
    graph.add_node("new", vector=query)
    graph.add_node(5, vector=query)
    graph.remove_node(6)
    graph.add_edge(1, 2)
    assert graph.query_similar(query, 2) == [(5, 1.0), ("new", 1.0)]
    assert 0 < sum(sent) <= 4 * 32  # two nodes, the query and the mask


@pytest.mark.parametrize("scale", [1e-300, 1.0, 1e300])
def test_real_vectors_get_the_true_cosine_on_the_host(graph, scale):
    real = np.random.default_rng(0).normal(size=(20, DIM))
    for row, vector in enumerate(real):
        graph.add_node(f"real{row}", "odd", vector=vector)
    graph.add_node("zero", vector=np.zeros(DIM))
    for query in (real[3], np.zeros(DIM), graph.hd.generate()[0]):
        assert_ranks_by_cosine(graph, query, 300)
        assert_ranks_by_cosine(graph, query, 5, "odd")
    assert graph.executor.stats.host["cosine"] >= 6
    for row, vector in enumerate(real):
        graph.add_node(f"real{row}", vector=vector * scale)
        assert graph.query_similar(vector * scale, 1) == [(f"real{row}", 1.0)]


def test_bad_queries(graph):
    query = graph.hd.generate()
    for vector, k, message in (
        (query[[0, 0]], 1, r"shape \(1000,\), not \(2, 1000\)"),
        (query[0], -1, "k must not be negative"),
        (np.where(np.arange(DIM) == 4, np.nan, 1), 1, r"vector\[4\] is NaN"),
        ("Plato", 1, "real numbers"),
    ):
        with pytest.raises(ValueError, match=message):
            graph.query_similar(vector, k)
    with pytest.raises(TypeError, match="integer"):
        graph.query_similar(query[0], 2.5)
    graph.add_node("bad", vector=np.full(DIM, np.inf))
    with pytest.raises(ValueError, match=r"node 'bad': vector\[0\] is infinite"):
        graph.query_similar(query[0])
    assert len(graph.query_similar(query[0], node_type="odd")) == 5


def test_copies_search_on_their_own(graph):
    query = graph.get_node(7)["vector"]
    graph.query_similar(query)
    for twin in (graph.copy(), copy.deepcopy(graph), graph.subgraph(range(5, 50))):
        twin.add_node(6, vector=query)
        assert twin.query_similar(query, 2) == [(6, 1.0), (7, 1.0)]
    assert graph.query_similar(query, 1) == [(7, 1.0)]


def test_a_search_moves_with_the_graphs_executor(graph):
    query = graph.get_node(7)["vector"]
    graph.query_similar(query)
    graph.executor = graph.hd.executor = SoftwareExecutor()
    assert graph.query_similar(query, 1) == pickle.loads(pickle.dumps(graph)).query_similar(query, 1) == [(7, 1.0)]
    assert graph.executor.stats.host == {"search": 1}


def test_a_graph_from_a_matrix_and_an_empty_one():
    graph = SpectralMemoryGraph.from_scipy(np.eye(3))
    assert graph.query_similar(graph.get_node(2)["vector"], 1, "") == [(2, 1.0)]
    assert graph.subgraph([]).query_similar(np.ones(10_000), 1, "a") == []


EDITS = st.tuples(
    st.sampled_from("sbbrxxqqz"),
    st.integers(0, 7),
    st.sampled_from("ab"),
    st.lists(st.sampled_from([1, -1]), min_size=4, max_size=4),
)


@given(st.lists(EDITS, min_size=10, max_size=60))
def test_nothing_cached_outlives_a_change(edits):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(node_search, "_SPARE_ROWS", 0)
        graph = SpectralMemoryGraph(4, seed=0)
        for edit, node, label, signs in edits:
            real = np.multiply(signs, [0, 1, 2, 2])
            if edit in "sbr":
                graph.add_node(node, label, vector={"s": None, "b": signs, "r": real}[edit])
            elif edit == "x" and graph.get_node(node):
                graph.remove_node(node)
            elif edit in "qz":
                assert_ranks_by_cosine(graph, signs if edit == "q" else real, node + 1, label if node % 2 else None)


def test_a_real_vector_can_be_changed_in_place(graph):
    graph.add_node("real", vector=np.arange(float(DIM)))
    assert graph.query_similar(np.arange(DIM), 1) == [("real", 1.0)]
    graph.node_vectors()["real"][:] = -3
    assert graph.query_similar(np.full(DIM, -1), 1) == [("real", 1.0)]
