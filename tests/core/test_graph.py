import copy

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from smgp.core import tables
from smgp.core.graph import SpectralMemoryGraph


@pytest.fixture
def graph():
    graph = SpectralMemoryGraph(hd_dim=100, seed=1)
    for name in ("Socrates", "Plato", "Aristotle"):
        graph.add_node(name, "person", {"city": "Athens"})
    graph.add_edge("Socrates", "Plato", "taught", {"years": 8})
    graph.add_edge("Plato", "Aristotle", "taught")
    return graph


def test_nodes_and_edges_keep_their_data(graph):
    node = graph.get_node("Plato")
    assert (node["label"], node["properties"], set(node["vector"])) == ("person", {"city": "Athens"}, {-1, 1})
    source, target, key, data = graph.edges()[0]
    assert (source, target, data["relation"], data["properties"]) == ("Socrates", "Plato", "taught", {"years": 8})
    assert graph.get_edge(key) == data
    assert graph.node_to_index() == {"Socrates": 0, "Plato": 1, "Aristotle": 2}


def test_adding_a_node_again_replaces_its_data_and_keeps_its_edges(graph):
    assert graph.add_node("Plato", "author", vector=np.ones(100)) == "Plato"
    assert (graph.get_node("Plato")["properties"], graph.get_node("Plato")["vector"].sum()) == ({}, 100)
    assert (graph.num_nodes, graph.neighbors("Plato"), graph.predecessors("Plato")) == (3, ["Aristotle"], ["Socrates"])


def test_unknown_things(graph):
    assert [graph.get_node("Zeno"), graph.get_edge("e9"), graph.get_edge("x"), graph.neighbors("Zeno")] == [
        None
    ] * 3 + [[]]
    for misuse in (
        lambda: graph.add_edge("Plato", "Zeno"),
        lambda: graph.remove_node("Zeno"),
        lambda: graph.remove_edge("e9"),
    ):
        with pytest.raises(KeyError):
            misuse()


def test_bad_values_change_nothing(graph):
    for weight, message in ((-1, "negative"), (np.nan, "NaN"), (np.inf, "infinite")):
        with pytest.raises(ValueError, match=message):
            graph.add_edge("Plato", "Plato", weight=weight)
    with pytest.raises(ValueError, match=r"shape \(100,\)"):
        graph.add_node("Zeno", vector=[1, -1])
    with pytest.raises(ValueError, match="at least 1"):
        SpectralMemoryGraph(hd_dim=0)
    assert (graph.num_nodes, graph.num_edges) == (3, 2)


def test_vectors_follow_the_seed_and_not_the_order_of_asking(graph):
    twin = SpectralMemoryGraph(hd_dim=100, seed=1)
    for name in graph.nodes():
        twin.add_node(name)
    assert twin.hd.generate(2).shape == (2, 100)
    twin.remove_node("Socrates")
    np.testing.assert_array_equal(twin.get_node("Aristotle")["vector"], graph.node_vectors()["Aristotle"])
    assert len({vector.tobytes() for vector in (*graph.node_vectors().values(), *graph.hd.generate(3))}) == 6


def test_a_subgraph_is_an_independent_copy(graph):
    part = graph.subgraph(["Aristotle", "Plato", "Zeno"])
    assert (part.nodes(), [edge[:2] for edge in part.edges()]) == (["Plato", "Aristotle"], [("Plato", "Aristotle")])
    np.testing.assert_array_equal(part.get_node("Plato")["vector"], graph.get_node("Plato")["vector"])
    part.get_node("Plato")["properties"]["city"] = "Syracuse"
    part.add_node("Zeno")
    assert graph.get_node("Plato")["properties"] == {"city": "Athens"}
    assert not any((part.get_node("Zeno")["vector"] == vector).all() for vector in graph.node_vectors().values())


def test_from_scipy_shares_the_matrix_and_never_changes_it():
    matrix = sp.csr_array(np.float32([[0, 2], [0, 0]]))
    graph = SpectralMemoryGraph.from_scipy(matrix)
    assert np.shares_memory(graph.shared_adjacency().data, matrix.data)
    assert (graph.nodes(), graph.num_edges) == ([0, 1], 1)
    graph.adjacency_matrix().data[:] = 9
    graph.add_node("new")
    graph.add_edge("new", 0)
    assert graph.adjacency_matrix().toarray().tolist() == [[0, 2, 0], [0, 0, 0], [1, 0, 0]]
    assert matrix.toarray().tolist() == [[0, 2], [0, 0]]


def test_networkx_round_trips(graph):
    assert SpectralMemoryGraph.from_networkx(graph.to_networkx()).edges() == graph.edges()
    karate = nx.karate_club_graph()
    converted = SpectralMemoryGraph.from_networkx(karate)
    np.testing.assert_array_equal(converted.adjacency_matrix().toarray(), nx.to_numpy_array(karate))
    assert converted.get_node(0)["properties"] == karate.nodes[0]


@given(st.lists(st.tuples(st.sampled_from("nneeeerx"), *[st.integers(0, 4)] * 3), max_size=60))
def test_any_edits_agree_with_networkx(edits):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tables, "_UNSORTED_EDGES", 2)
        ours, theirs = SpectralMemoryGraph(), nx.MultiDiGraph()
        for edit, a, b, weight in edits:
            if edit == "n":
                theirs.add_node(ours.add_node(a))
            elif edit == "e" and a in theirs and b in theirs:
                theirs.add_edge(a, b, ours.add_edge(a, b, weight=weight), weight=weight)
            elif edit == "r" and a in theirs:
                ours.remove_node(a)
                theirs.remove_node(a)
            elif edit == "x" and theirs.has_edge(a, b):
                key = next(iter(theirs[a][b]))
                ours.remove_edge(key)
                theirs.remove_edge(a, b, key)
            assert (ours.nodes(), ours.num_edges) == (list(theirs), theirs.number_of_edges())
            if a in theirs:
                assert sorted(ours.neighbors(a)) == sorted(theirs.successors(a))
                assert sorted(ours.predecessors(a)) == sorted(theirs.predecessors(a))
            assert (
                ours.adjacency_matrix().toarray().tolist() == nx.to_numpy_array(theirs, multigraph_weight=max).tolist()
            )


def test_a_copy_shares_the_executor(open_executor):
    graph = SpectralMemoryGraph.from_scipy(np.ones((2, 2)), open_executor("opencl"))
    twin = copy.deepcopy(graph)
    twin.remove_node(0)
    assert (twin.executor, twin.num_edges, graph.num_edges) == (graph.executor, 1, 4)
    with pytest.raises(TypeError, match="expected an executor"):
        SpectralMemoryGraph(executor="opencl")
